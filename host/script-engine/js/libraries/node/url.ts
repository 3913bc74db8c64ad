import punycode from "node:punycode";
import url from "unenv/node/url";

/** unenv's own only applies Punycode, without the rules of a host name. */
const domainToASCII = (domain: string): string => URL.parse(`http://${domain}`)?.hostname ?? "";

export default {
  ...url,
  domainToASCII,
  domainToUnicode: (domain: string): string => punycode.toUnicode(domainToASCII(domain)),
};
