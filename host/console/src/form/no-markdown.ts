/** Takes the place of the form library's Markdown in the bundle: what a schema says is text. */
export const Markdown = ({ children }: { children: string }): string => children;
export default Markdown;
