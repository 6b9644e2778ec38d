import { CHECK_SCHEMES } from './check-characters.js';
import type { Definition, TemplateDefinition } from './definition.js';
import { type Part, type PartOf, partsOf, seqOf } from './parts.js';
import { parsePattern } from './pattern.js';
import { FISCAL_YEARS } from './periods.js';

/** What a definition prints that its author is unlikely to mean, each with its cure. Such keys still work. */
export function warningsOf(definition: Definition): string[] {
  if (definition.kind !== 'template') return [];

  const parts = parsePattern(definition.pattern);
  const dates = partsOf(parts, 'date');
  const warnings = [
    ...minutesForMonth(dates),
    ...doubledDates(parts),
    ...fiscalYearSlips(dates, definition),
    ...partsOf(parts, 'check').flatMap((check) => weakCheck(parts, check)),
  ];
  return [...new Set(warnings)];
}

function minutesForMonth(dates: PartOf<'date'>[]): string[] {
  const minutes = dates.find(({ letters }) => letters === 'mm');
  if (!minutes || dates.some(({ letters }) => letters === 'HH')) return [];
  return [`mm in ${minutes.source} prints minutes, with no hour. For the month, write MM.`];
}

const DOUBLED: Record<string, string> = {
  y: 'the same year twice. For a fiscal year such as 26-27, write FF-NN and set yearStart',
  M: 'the month twice. Write MM for its number, or MMM for JAN to DEC',
  d: 'the day twice. Write dd; no letters print the name of a day',
};

function doubledDates(parts: Part[]): string[] {
  const fields = parts.filter((part) => part.type !== 'literal');
  return fields.flatMap((second, i) => {
    const first = fields[i - 1];
    if (first?.type !== 'date' || second.type !== 'date' || first.letters[0] !== second.letters[0]) return [];
    // MM-MMM is a month's number and name, and {date:yyyy}/{date:yyyyMMdd} a year's folder and a whole date.
    if ((first.letters === 'MMM') !== (second.letters === 'MMM')) return [];
    if (first.source !== second.source && second.source !== `{date:${second.letters}}`) return [];

    const where = first.source === second.source ? first.source : `${first.source} beside ${second.source}`;
    return [`${where} prints ${DOUBLED[first.letters.charAt(0)] ?? `${first.letters} twice. Keep one`}.`];
  });
}

function fiscalYearSlips(dates: PartOf<'date'>[], { yearStart, reset }: TemplateDefinition): string[] {
  const fiscal = dates.find(({ letters }) => FISCAL_YEARS.includes(letters));
  if (fiscal && !yearStart) {
    return [`${fiscal.source} prints the calendar year. Set yearStart to the month in which the fiscal year begins.`];
  }
  if (yearStart && !fiscal && reset !== 'year') {
    return [`yearStart does nothing, as reset is ${reset}. Set reset to year, or print the fiscal year with FF or NN.`];
  }
  return [];
}

function weakCheck(parts: Part[], check: PartOf<'check'>): string[] {
  const { countsLetters, coversRest } = CHECK_SCHEMES[check.scheme];
  const covered = coversRest ? parts : parts.slice(0, parts.indexOf(check));
  const seq = seqOf(parts);
  const warnings: string[] = [];

  if (!covered.includes(seq)) {
    warnings.push(
      `${check.source} covers only what is before it, so it does not change with ${seq.source}. ` +
        'Move it to the end, or write {check:iban} for an IBAN or an RF reference.',
    );
  } else if (seq.base && !countsLetters) {
    warnings.push(`${check.source} skips the letters in ${seq.source}. Use {check:mod97-10}, which counts them.`);
  }

  const foreign = covered.find((part) =>
    part.type === 'literal' ? /(?![A-Za-z])\p{L}/u.test(part.text) : part.type === 'param' && part.isText,
  );
  if (foreign && countsLetters) {
    warnings.push(
      `${check.source} skips letters other than A to Z in ${foreign.source}, so it misses a mistake in them. ` +
        'Keep to A to Z and digits there.',
    );
  }
  return warnings;
}
