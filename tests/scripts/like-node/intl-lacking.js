// Unlike Node: what is missing throws, and says what it is.
const attempts = {
  locale: () => (1).toLocaleString("kea"),
  calendar: () => new Date(0).toLocaleDateString("ja-u-ca-japanese"),
  range: () => new Intl.DateTimeFormat().formatRange(0, 1),
  words: () => new Intl.Segmenter("ja", { granularity: "word" }).segment("今日は"),
  longText: () => "a".repeat(70_000).localeCompare("b"),
  lastMatch: () => /(\d)/.test("1") && RegExp.$1,
};

function failure(attempt) {
  try {
    return attempt();
  } catch (error) {
    return error.message;
  }
}

export default () => Object.fromEntries(Object.entries(attempts).map(([name, attempt]) => [name, failure(attempt)]));
