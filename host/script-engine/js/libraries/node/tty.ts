export default { isatty: (): boolean => false };
