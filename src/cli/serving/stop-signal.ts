/** Resolves at the first SIGTERM or SIGINT. Later ones do nothing: under npm, one Ctrl-C arrives twice. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
}
