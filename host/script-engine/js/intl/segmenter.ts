/** `Intl.Segmenter`. */
import { lacks } from "./data.ts";
import { choose } from "./locales.ts";
import { Options } from "./options.ts";

const GRANULARITIES = ["grapheme", "word", "sentence"] as const;
type Granularity = (typeof GRANULARITIES)[number];

/** How many code units the host is given at once. */
const WINDOW = 16_384;
/** Finding the words of these takes a dictionary. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

function* segmentsOf(input: string, granularity: Granularity): Generator<Intl.SegmentData> {
  for (let index = 0; index < input.length; ) {
    const start = index;
    const ends = host.segments(GRANULARITIES.indexOf(granularity), input.slice(start, start + WINDOW).toWellFormed());
    // The text after the window may move its last boundaries.
    if (start + WINDOW < input.length) ends.splice(-3);
    if (ends.length === 0) lacks(`room for a ${granularity} of thousands of characters`);
    for (const end of ends) {
      const segment = { segment: input.slice(index, start + end), index, input };
      yield granularity === "word"
        ? { ...segment, isWordLike: /[\p{L}\p{Nd}\p{Nl}]|__/u.test(segment.segment) }
        : segment;
      index = start + end;
    }
  }
}

class Segments {
  #input: string;
  #granularity: Granularity;

  constructor(input: string, granularity: Granularity) {
    [this.#input, this.#granularity] = [input, granularity];
  }

  containing(position: unknown): Intl.SegmentData | undefined {
    const at = Math.trunc(+(position as number)) || 0;
    return segmentsOf(this.#input, this.#granularity).find(
      ({ index, segment }) => index <= at && at < index + segment.length,
    );
  }

  [Symbol.iterator](): Generator<Intl.SegmentData> {
    return segmentsOf(this.#input, this.#granularity);
  }
}

export class Segmenter {
  #resolved: { locale: string; granularity: Granularity };

  constructor(locales?: unknown, options?: unknown) {
    const { locale } = choose(locales);
    this.#resolved = {
      locale,
      granularity: new Options("Intl.Segmenter", options).oneOf("granularity", GRANULARITIES),
    };
  }

  resolvedOptions(): object {
    return { ...this.#resolved };
  }

  segment(value: unknown): Segments {
    const [text, { locale, granularity }] = [`${value}`, this.#resolved];
    if (granularity === "word" && UNSPACED.test(text)) lacks("the words of scripts that are written without spaces");
    if (granularity === "sentence" && /^el\b/.test(locale)) lacks(`the sentences of ${locale}`);
    return new Segments(text, granularity);
  }
}
