/** Stands in for tr46, whose tables only an international domain name needs. */
export function toASCII(domain: string, options: object): string | null {
  const isPlain = /^[ -~]*$/.test(domain) && !/(^|\.)xn--/i.test(domain);
  return isPlain ? domain.toLowerCase() : host.library("idna").toASCII(domain, options);
}
