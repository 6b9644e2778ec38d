import mongoose from 'mongoose';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { numbered } from '../../../src/mongoose/index.js';
import { startMongo } from '../../harness/mongodb.js';

export const refusal = (words) =>
  expect.objectContaining({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(words) });

/** The values of a path that a model has stored, by the order of their documents' names. */
export async function stored(Model, path = 'number') {
  const documents = await Model.find().sort({ name: 1 });
  return documents.map((document) => document.get(path));
}

/** The usual way to save a copy of a document. */
export function asCopy(document, name) {
  document.isNew = true;
  return document.set({ _id: new mongoose.Types.ObjectId(), name });
}

/** Starts a server for the tests of a `describe`. Gives a function that connects a new Mongoose to a new database. */
export function useShops() {
  let server;
  beforeAll(async () => {
    server = await startMongo({ args: ['--setParameter', 'enableTestCommands=1'] });
  });
  afterAll(() => server?.stop());

  return async function openShop(settings = {}, query = '') {
    const odm = new mongoose.Mongoose(settings);
    await odm.connect((await server.newDatabase()) + query);
    onTestFinished(() => odm.disconnect());

    /** `extend` is given the schema before the plugin is. */
    async function define(options, fields = {}, extend = () => {}) {
      const schema = new odm.Schema({ name: { type: String, required: true }, number: Number, ...fields });
      extend(schema);
      schema.plugin(numbered, { path: 'number', ...options });
      return compile(schema);
    }
    async function compile(schema) {
      const Model = odm.model(`Model${odm.modelNames().length}`, schema);
      await Model.init();
      return Model;
    }
    return { odm, connection: odm.connection, server, define, compile };
  };
}
