// The rows for the Mongoose plugin.
import { createRequire } from 'node:module';
import { openMint } from '../dist/index.js';
import { numbered } from '../dist/mongoose/index.js';
import { compare, concurrently } from './measure.mjs';

// mongoose-sequence is installed there, and must share its Mongoose with the models.
const fromFrameworks = createRequire(new URL('../test/frameworks/package.json', import.meta.url));

const DOCUMENTS = 10_000;
const TURN_MS = 300;

export async function mongooseRows(server, folder) {
  const { createConnection, Schema, Types } = fromFrameworks('mongoose');
  const connection = await createConnection(await server.newDatabase()).asPromise();
  const keys = { issues: { scoped: true } };
  const mint = await openMint({ initialize: true, store: `sqlite:${folder}/mongoose.db`, keys });

  const schema = () =>
    new Schema({ title: { type: String, required: true }, project: Schema.ObjectId, number: Number });
  const ours = { path: 'number', mint, key: 'issues', scope: (issue) => issue.project };
  // Its hooks do not run on Mongoose 9. `setNext` sends the same commands, and then saves.
  const theirs = { id: 'issues', inc_field: 'number', reference_fields: ['project'], disable_hooks: true };
  const Plain = connection.model('Plain', schema());
  const Numbered = connection.model('Numbered', schema().plugin(numbered, ours));
  const Sequenced = connection.model(
    'Sequenced',
    schema().plugin(fromFrameworks('mongoose-sequence')(connection), theirs),
  );

  const projects = Array.from({ length: 10 }, () => new Types.ObjectId());
  const issue = (i = 0) => ({ title: `Issue ${i}`, project: projects[i % projects.length] });

  const inserting = (Model) => async () => {
    const issues = Array.from({ length: DOCUMENTS }, (_, i) => issue(i));
    const begun = performance.now();
    await Model.insertMany(issues);
    return { value: (DOCUMENTS * 1000) / (performance.now() - begun) };
  };
  const saving = (save) => () => concurrently(1, async () => (await save()).number, TURN_MS);
  const setNext = () =>
    new Promise((resolve, reject) =>
      new Sequenced(issue()).setNext('issues', (error, saved) => (error ? reject(error) : resolve(saved))),
    );

  const rows = {
    mongooseInsertMany: await compare(inserting(Numbered), inserting(Plain)),
    mongooseSave: await compare(
      saving(() => new Numbered(issue()).save()),
      saving(setNext),
    ),
  };
  await Promise.all([mint.close(), connection.close()]);
  return rows;
}
