import { z } from 'zod';
import { Key } from './schemas.js';

export const ExistingKey = Key.extend({
  ignoredFields: z
    .array(z.string())
    .optional()
    .describe('Set if the request gave these fields other values than the key has. Change them with PATCH.'),
}).meta({ id: 'ExistingKey', description: 'It was there already, and is left as it is.' });

const Author = z
  .object({
    token: z.string().optional().describe("For a request: its token's name."),
    user: z.string().optional().describe('For a program or a command: the user who ran it.'),
    host: z.string().describe('The machine that wrote the change, which for a request is the server.'),
  })
  .meta({ id: 'Author' });

const FieldValues = z.record(z.string(), z.unknown());

const PastChange = z
  .object({
    at: z.iso.datetime(),
    action: z.enum(['create', 'update', 'advance', 'forget', 'retire', 'revive']),
    from: FieldValues.describe("The fields that changed, as they were. For an advance, the counter's maxId."),
    to: FieldValues.describe('The same as they became. An advance has past, and forgetting says what chose.'),
    by: Author,
  })
  .meta({ id: 'PastChange' });

export const KeyHistory = z
  .object({
    history: z.array(PastChange).describe('The oldest first.'),
    unlistedChanges: z.number().describe('How many other changes the key has had.'),
  })
  .meta({ id: 'KeyHistory', description: "The key's latest changes." });
