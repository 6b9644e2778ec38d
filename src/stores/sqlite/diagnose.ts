import { existsSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Finding } from '../../ledger/store.js';
import type { Connection } from './connection.js';
import type { SqliteFile } from './file.js';
import { hasOtherTables, isInWalMode } from './wal.js';

/** Linux's numbers for NFS, SMB, CIFS and SMB2; and for tmpfs. */
const NETWORK_FILE_SYSTEMS = [0x6969, 0x517b, 0xff534d42, 0xfe534d42];
const TMPFS = 0x01021994;

const IN_WAL_MODE =
  'The file is in WAL mode, where IDs can repeat once a process that uses it has also read or copied it.';
const MOVE_OUT = 'Give idmint a file of its own, with idmint migrate.';

const danger = (message: string): Finding[] => [{ level: 'danger', message }];

export async function diagnose(path: string, file: SqliteFile): Promise<Finding[]> {
  return [...(await checkDisk(path)), ...(await file.read(checkJournal, []))];
}

async function checkDisk(path: string): Promise<Finding[]> {
  const { type } = await statfs(existsSync(path) ? path : dirname(path));
  if (NETWORK_FILE_SYSTEMS.includes(type)) {
    return danger(
      'The file is on a network file system, where its locks do not hold. Use a local disk or a database server.',
    );
  }
  return type === TMPFS ? danger('The file is on tmpfs, which a reboot empties. Move it to a disk.') : [];
}

function checkJournal(connection: Connection): Finding[] {
  const shared = hasOtherTables(connection);
  if (isInWalMode(connection)) {
    return danger(
      shared
        ? `${IN_WAL_MODE} It stays so because it holds other tables. ${MOVE_OUT}`
        : `${IN_WAL_MODE} It stays so while another program, such as an earlier idmint, has it open. Upgrade or stop that one.`,
    );
  }
  const message = `The file holds other tables. SQLite's locks fail if a process that mints also opens them. ${MOVE_OUT}`;
  return shared ? [{ level: 'warning', message }] : [];
}
