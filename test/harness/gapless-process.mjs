// Saves documents under gapless numbers, rolls some back, and may die with a number in hand.
import { gapless } from '../../dist/gapless/index.js';
import { connectTo } from './gapless-drivers.mjs';

const SERIALIZATION_FAILURE = '40001';
const [url, dialect] = process.argv.slice(2);
const { connection, rows, begin } = await connectTo(url);

async function save(series, { level, scope, count, ending }) {
  await begin(level);
  if (ending === 'savepoint') {
    await rows('SAVEPOINT draft');
    await series.next(connection, { scope });
    await rows('ROLLBACK TO SAVEPOINT draft');
  }
  const numbers = await series.take(connection, count, { scope });
  await rows(`INSERT INTO documents VALUES ${numbers.map((number) => `('${level}', '${scope}', ${number})`)}`);

  if (ending === 'die') process.kill(process.pid, 'SIGKILL');
  await rows(ending === 'rollback' ? 'ROLLBACK' : 'COMMIT');
}

process.on('disconnect', () => process.exit());
process.on('message', async (job) => {
  const series = gapless(job.level.replace(' ', '_'), { dialect, scoped: true });
  for (;;) {
    try {
      await save(series, job);
      return process.send('done');
    } catch (error) {
      // A deadlock ends the process, and so fails the test.
      if (error.code !== SERIALIZATION_FAILURE) throw error;
      await rows('ROLLBACK');
    }
  }
});
process.send('ready');
