import { type Host, systemHost } from '../../runtime/host.js';

/** For deadlines that no caller waits on, which must not keep the process alive. */
export const BACKGROUND: Host = { ...systemHost, after: (ms, action) => systemHost.after(ms, action, 'background') };
