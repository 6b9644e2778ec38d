import { FieldError } from '../../core/fields.js';

const ESCAPE = 'For those characters themselves, write $${.';

/** Replaces each `${NAME}` with the variable's text, in one pass, and notes what it took. `$${` gives `${`. */
export function substitute(text: string, taken: Map<string, string>): string {
  return text.replace(/\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g, (match, name: string | undefined) => {
    if (match === '$${') return '${';
    if (name === undefined) throw new FieldError([], `\${ must be followed by a variable's name and }. ${ESCAPE}`);
    const value = process.env[name];
    if (typeof value !== 'string')
      throw new FieldError([], `the variable ${name} is not set. Set it, or remove \${${name}}.`);
    taken.set(name, value);
    return value;
  });
}
