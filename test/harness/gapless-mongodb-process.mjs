// Saves documents under gapless numbers on MongoDB, aborts some, and may die with a number in hand.
import { MongoClient } from 'mongodb';
import { gapless } from '../../dist/gapless/index.js';

const OUT_OF_TIME = 290;
const client = await new MongoClient(process.argv[2]).connect();
const db = client.db();
const series = gapless('n', { dialect: 'mongodb', scoped: true });

async function save(session, { scope, count, ending }) {
  const numbers = await series.take({ db, session }, count, { scope, as: 'number' });
  const documents = numbers.map((number) => ({ scope, number }));
  await db.collection('documents').insertMany(documents, { session });

  if (ending === 'die') process.kill(process.pid, 'SIGKILL');
  if (ending === 'rollback') await session.abortTransaction();
}

process.on('disconnect', () => process.exit());
process.on('message', async (job) => {
  const options = { readConcern: { level: job.level } };
  for (;;) {
    try {
      await client.withSession((session) => session.withTransaction(() => save(session, job), options));
      return process.send('done');
    } catch (error) {
      // The test cuts a transaction's lifetime short, which can also end one that is only slow.
      if (error.code !== OUT_OF_TIME) throw error;
    }
  }
});
process.send('ready');
