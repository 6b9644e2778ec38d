/** Resolves at the first SIGTERM or SIGINT. Later ones do nothing: under npm, one Ctrl-C arrives twice. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
}

/** Keeps SIGHUP from ending the process. The function tells whether one has come since it was last called. */
export function reloadSignal(): () => boolean {
  let hasCome = false;
  process.on('SIGHUP', () => {
    hasCome = true;
  });
  return () => {
    const answer = hasCome;
    hasCome = false;
    return answer;
  };
}
