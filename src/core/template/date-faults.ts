import type { TemplateDefinition } from '../keys/definition.js';
import { isYear, TIME_OF_DAY } from './date-letters.js';
import { type Part, type PartOf, partsOf } from './parts.js';
import { FISCAL_YEARS } from './periods.js';

/** What a template's dates print that its author is unlikely to mean, each with its cure. */
export function dateFaults(parts: Part[], definition: TemplateDefinition): string[] {
  const dates = partsOf(parts, 'date');
  return [
    ...dates.flatMap(monthAndMinutes),
    ...doubledDates(parts),
    ...dates.flatMap(({ source }) => strayText(source)),
    ...fiscalYearFaults(dates, definition),
    ...idleSettings(dates, definition),
  ];
}

type DatePart = PartOf<'date'>;

/** Only their case tells mm from MM, so the letters on either side show which was meant. */
function monthAndMinutes({ letters, source }: DatePart, i: number, dates: DatePart[]): string[] {
  const [before, after] = [dates[i - 1]?.letters, dates[i + 1]?.letters];
  const alike = dates.filter((date) => date.letters === letters);

  // In {date:ddmm-HHmm} the hour has minutes of its own, so the first mm is no part of the time.
  const isInTime = before === 'HH' || after === 'ss' || (after === 'HH' && alike.length === 1);
  if (letters === 'mm' && !isInTime) {
    return [`mm in ${source} prints minutes. For the month, write MM. For minutes, write HHmm or mmss.`];
  }
  if (letters !== 'MM') return [];

  // In {date:HH-MMdd} the month begins a date, and so is meant. In {date:HHMM-ddMM} the date has a month of its own.
  const isOnlyMonth = alike.filter((date) => date.source === source).length === 1;
  const beginsDate = isOnlyMonth && /MM[^A-Za-z]*[dyFN]/.test(source);
  if ((/HH[^A-Za-z]*MM(?!M)/.test(source) && !beginsDate) || /MM[^A-Za-z]*ss/.test(source)) {
    return [
      `MM in the time of ${source} prints the month. For minutes, write mm. ` +
        'For the month, give it a field of its own, {date:MM}.',
    ];
  }
  return [];
}

const DOUBLED: Record<string, string> = {
  y: 'the same year twice. For a fiscal year such as 26-27, write FF-NN and set yearStart',
  M: 'the month twice. Write MM for its number, or MMM for JAN to DEC',
  d: 'the day twice. Write dd; no letters print the name of a day',
  Q: 'the quarter twice. To print the letter Q, put it outside the field, as in Q{date:Q}',
};

function doubledDates(parts: Part[]): string[] {
  const fields = parts.filter((part) => part.type !== 'literal');
  return fields.flatMap((second, i) => {
    const first = fields[i - 1];
    if (first?.type !== 'date' || second.type !== 'date' || first.letters[0] !== second.letters[0]) return [];
    // MM-MMM is a month's number and name.
    if ((first.letters === 'MMM') !== (second.letters === 'MMM')) return [];

    // {date:yyyy}/{date:yyyyMMdd} is a year's folder and a whole date. {date:yy-}{date:yy} is how to insist.
    const isOneField = first.source === second.source;
    const isRepeatedAlone = second.source === `{date:${second.letters}}` && first.source.endsWith(`${first.letters}}`);
    if (!isOneField && !isRepeatedAlone) return [];

    const where = isOneField ? first.source : `${first.source} beside ${second.source}`;
    const fault = DOUBLED[first.letters.charAt(0)] ?? `${first.letters} twice. Keep one`;
    const both = `{date:${first.letters}-}{date:${second.letters}}`;
    return [`${where} prints ${fault}. If you mean both, end the first field with a separator, as in ${both}.`];
  });
}

/** Text that a date field would print as it stands, although it is written like an instruction. */
const STRAY_TEXT = [
  {
    // A width, as in {date:2:yyyy}, or a space after the colon.
    written: /^\d*:|^\s|:[1-9]$/,
    cure: 'The letters follow the colon directly, and set the width themselves.',
  },
  {
    // The numbers in yyyy-MM-01 and MM/20yy are parts of the date.
    written: /\+|[-*/%^×÷\u2212\u2013]\s*\(?(?!0|20[yFNG])\p{Nd}/u,
    cure: 'A date field does no arithmetic. Set yearOffset for the year of another calendar, and timeZone for an offset.',
  },
  {
    // The quotes, escapes and prefixes of other date libraries. One apostrophe before a short year is text: JAN'27.
    written: /[%$\\"`[\]]|'.*'|'(?!(yy|FF|NN|GG)(?![A-Za-z]))/,
    cure: 'A date field needs no quotes, escapes or prefixes, so remove them.',
  },
  {
    // Date letters in another script come in runs, as the Cyrillic ММ does. A unit such as 年 stands alone.
    written: /(?![A-Za-z])(\p{L})\1/u,
    cure: 'Only ASCII letters print a part of a date, as in {date:yyyyMMdd}.',
  },
];

function strayText(source: string): string[] {
  const format = source.slice('{date:'.length, -1);
  // NFKC turns a full-width plus sign into the plain one. It also hides full-width letters, so both forms are read.
  const found = STRAY_TEXT.find(({ written }) => written.test(format) || written.test(format.normalize('NFKC')));
  if (!found) return [];

  const asText = format.replace(/[A-Za-z]+/g, '{date:$&}');
  return [`${source} prints all but its date letters as text. ${found.cure} If you mean that text, write ${asText}.`];
}

function fiscalYearFaults(dates: DatePart[], { yearStart, reset }: TemplateDefinition): string[] {
  const fiscal = dates.find(({ letters }) => FISCAL_YEARS.includes(letters));
  if (fiscal && !yearStart) {
    return [
      `${fiscal.source} prints the calendar year. Set yearStart to the month in which the fiscal year begins, ` +
        'or write yyyy or yy if that is January.',
    ];
  }
  const printsQuarter = dates.some(({ letters }) => letters === 'Q');
  if (yearStart && !fiscal && !printsQuarter && reset !== 'year' && reset !== 'quarter') {
    return [
      `yearStart does nothing, as reset is ${reset}. Set reset to year, print the fiscal year with FF or NN, ` +
        'or remove yearStart.',
    ];
  }
  return [];
}

function idleSettings(dates: DatePart[], { yearOffset, dayStart }: TemplateDefinition): string[] {
  const faults: string[] = [];
  if (yearOffset && !dates.some(({ letters }) => isYear(letters))) {
    faults.push('yearOffset does nothing, as no year is printed. Print one, as in {date:yyyy}, or remove yearOffset.');
  }
  if (dayStart && dates.every(({ letters }) => TIME_OF_DAY.includes(letters))) {
    faults.push('dayStart does nothing, as no date is printed. Print one, as in {date:yyyyMMdd}, or remove dayStart.');
  }
  return faults;
}
