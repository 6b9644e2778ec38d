import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { calendar, parseIso, utcDate } from '../../../src/core/calendar.js';

const MS = Date.parse('2026-12-31T20:15:30.123Z');

function dateIn(timeZone) {
  const { yyyy, MM, dd, HH, mm, ss, SSS } = calendar(timeZone)(MS);
  return `${yyyy}-${MM}-${dd} ${HH}:${mm}:${ss}.${SSS}`;
}

describe('a time zone', () => {
  it.each([
    ['+08:00', '2027-01-01 04:15:30.123'],
    ['+0545', '2027-01-01 02:00:30.123'],
    ['+08', '2027-01-01 04:15:30.123'],
    ['-03:30', '2026-12-31 16:45:30.123'],
    ['\u221203:30', '2026-12-31 16:45:30.123'],
    ['-00:00', '2026-12-31 20:15:30.123'],
    ['+23:59', '2027-01-01 20:14:30.123'],
  ])("may be the offset %s, whatever this Node's Intl makes of it", (timeZone, date) => {
    const intl = vi.spyOn(Intl, 'DateTimeFormat');
    onTestFinished(() => intl.mockRestore());
    expect(dateIn(timeZone)).toBe(date);
    expect(intl).not.toHaveBeenCalled();
  });

  it.each([
    ['Asia/Kathmandu', '2027-01-01 02:00:30.123'],
    ['America/St_Johns', '2026-12-31 16:45:30.123'],
    ['Europe/London', '2026-12-31 20:15:30.123'],
  ])('may be the name %s', (timeZone, date) => {
    expect(dateIn(timeZone)).toBe(date);
  });

  it.each(['+8', '+8:00', '+08:', '+080', '+24:00', '+08:60', '+08:00:00', '08:00', '+08:00\n', 'Z', 'UTC+8'])(
    'may not be %j',
    (timeZone) => {
      expect(() => calendar(timeZone)).toThrow('an offset like +08:00');
    },
  );
});

describe('an ISO time', () => {
  it.each([
    '2026-12-31T20:15:30.123Z',
    '2026-12-31T20:15:30.123+0000',
    '2027-01-01T04:15:30.123+08:00',
    '2027-01-01 04:15:30.123456+08',
    '2026-12-31T16:45:30.123-0330',
  ])('may be %s', (text) => {
    expect(parseIso(text)).toEqual({ ms: MS, zoned: true });
  });

  it.each(['0050-03-01T00:00:00.000Z', '1969-12-31T23:59:59.999Z', '2028-02-29T09:05:07.008Z'])(
    'is read and printed again as %s',
    (text) => {
      const { yyyy, MM, dd, HH, mm, ss, SSS } = utcDate(parseIso(text).ms);
      expect(`${yyyy}-${MM}-${dd}T${HH}:${mm}:${ss}.${SSS}Z`).toBe(text);
    },
  );

  it.each(['2027-02-29', '2027-01-00', '2027-13-01', '2027-00-10', '2027-01-01T24:00', '2027-01-01T10:00:60'])(
    'may not be %s',
    (text) => {
      expect(parseIso(text)).toBeUndefined();
    },
  );

  it.each(['+8', '+080', '+08:', '+24:00', '+0860', '+08:00:00'])('may not have the offset %s', (offset) => {
    expect(parseIso(`2026-12-31T20:15${offset}`)).toBeUndefined();
  });
});
