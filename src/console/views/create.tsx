import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { KeyField } from '../../core/keys/key-fields.js';
import { has, type KeyKind, KINDS } from '../../core/keys/kinds.js';
import { LAYOUT_NAMES, type Layout } from '../../core/layout.js';
import { RESETS } from '../../core/template/periods.js';
import type { Key } from '../../core/types/console-replies.js';
import { Field, Segments, Select, Switch, Warnings } from '../controls/controls.js';
import { Dialog } from '../controls/dialog.js';
import { type Entries, entriesOf, type Filling, refill } from '../controls/forms.js';
import { type Call, consolePathOf } from '../data/http.js';
import { Preview } from './preview.js';

const OWN_LAYOUT = 'your own';
const AS_PRINTED = 'as printed';
const TEMPLATE_SYNTAX =
  '{seq:6} {seq:3+} {seq:8:base32:scrambled} {seq:8:base25} {seq:6:custom} {date:yyyyMMdd} {date:FF-NN} {date:Q} ' +
  '{date:DDD} {date:R} {timestamp} {node:4} {check:luhn}, or any other name as a parameter, like {region:6:digits}.';
const SNOWFLAKE_SYNTAX = 'To print IDs as text, give a pattern with {id}, {id:base32} or {id:base32:lower}.';

interface Props {
  call: Call;
  /** The strategies that the server has. */
  strategies: string[];
  onCreated(key: Key): void;
  onClose(): void;
}

export function CreateKey({ call, strategies, onCreated, onClose }: Props): VNode {
  const fields = useRef<HTMLFieldSetElement>(null);
  const [kind, setKind] = useState<KeyKind>('sequence');
  const [typed, setTyped] = useState<Entries>({});
  const fillings = useRef(new Map<string, Filling>()).current;
  const form = (): HTMLFormElement => fields.current?.form as HTMLFormElement;
  useLayoutEffect(() => {
    refill(form(), fillings);
    setTyped(entriesOf(form()));
  }, [kind, typed.layout]);

  function onInput({ target }: Event): void {
    const { name, value, checked } = target as HTMLInputElement;
    if (name) fillings.set(name, { value, checked });
    setTyped(entriesOf(form()));
  }
  function chooseKind(next: KeyKind): void {
    setKind(next);
    // The kind is no input, so the form must be told that its last refusal is out of date.
    fields.current?.dispatchEvent(new Event('input', { bubbles: true }));
  }
  async function save({ name = '', ...entries }: Entries): Promise<void> {
    onCreated(await call<Key>('POST', consolePathOf({ name }), definitionOf(kind, entries)));
  }

  const key = { kind };
  const isTemplate = has(key, 'pattern');
  const inputs: Record<KeyField, VNode> = {
    kind: <Segments label="Kind" options={KINDS} value={kind} onChange={chooseKind} />,
    description: <Field name="description" />,
    runwaySeconds: numeric('runwaySeconds', '300'),
    start: numeric('start', '1'),
    max: numeric('max', '2^63 - 1'),
    step: numeric('step', isTemplate || typed.scoped ? '1' : '1000'),
    maxStep: numeric('maxStep', 'unbounded'),
    strict: <Switch name="strict">Strict: values rise across all nodes, and each call waits for the store</Switch>,
    scoped: <Switch name="scoped">Scoped: each scope, such as a tenant, counts by itself</Switch>,
    layout: <Select name="layout" options={[...LAYOUT_NAMES, OWN_LAYOUT]} />,
    above: numeric('above', 'highest old ID'),
    pattern: (
      <Field
        name="pattern"
        required={isTemplate}
        placeholder={isTemplate ? 'INV-{tenant}-{date:yyyy}-{seq:6}' : 'none'}
      />
    ),
    timeZone: <Field name="timeZone" placeholder="UTC" />,
    reset: <Select name="reset" options={[AS_PRINTED, ...RESETS]} />,
    yearStart: <Field name="yearStart" placeholder="1, or 04-06" />,
    yearOffset: <Field name="yearOffset" placeholder="0" />,
    dayStart: <Field name="dayStart" placeholder="00:00" />,
    alphabet: <Field name="alphabet" placeholder="for custom" />,
    maxLength: numeric('maxLength', 'unbounded'),
    strategy: <StrategyField typed={typed.strategy} strategies={strategies} />,
  };
  // Without its own key, a grid of one kind could be reused for another's, with what was typed into it.
  const grid = (...names: KeyField[]): VNode => (
    <div key={names[0]} class="fields">
      {names.map((name) => inputs[name])}
    </div>
  );

  const { name: _, description: __, ...printed } = typed;
  return (
    <Dialog title="New key" verb="Create" save={save} onClose={onClose}>
      <fieldset ref={fields} onInput={onInput}>
        <Field name="name" required pattern=".*[^\s.].*" />
        {inputs.description}
        {inputs.kind}
        {(isTemplate || has(key, 'layout')) && (
          <>
            {inputs.pattern}
            <p class="note">{isTemplate ? TEMPLATE_SYNTAX : SNOWFLAKE_SYNTAX}</p>
            <Preview call={call} definition={typed.pattern ? definitionOf(kind, printed) : undefined} />
          </>
        )}
        {isTemplate && grid('timeZone', 'reset', 'yearStart', 'yearOffset', 'dayStart', 'alphabet', 'maxLength')}
        {has(key, 'strategy') && inputs.strategy}
        {has(key, 'counter') && grid('start', 'max', 'step', 'maxStep', 'runwaySeconds')}
        {has(key, 'layout') && grid('layout', 'above', 'runwaySeconds')}
        {has(key, 'layout') && typed.layout === OWN_LAYOUT && <OwnLayoutFields epoch={typed.epoch} />}
        {has(key, 'scopes') && inputs.strict}
        {has(key, 'scopes') && inputs.scoped}
        <p class="note">
          A key can be retired, but never renamed or deleted. Only its description, runway, steps and max can change.
        </p>
      </fieldset>
    </Dialog>
  );
}

/** Numbers go as they were typed: the service reads decimal text, and nothing is rounded on the way. */
function definitionOf(kind: KeyKind, entries: Entries): object {
  const { reset, layout, epoch, unitMs, timeBits, nodeBits, sequenceBits, nodeLast, ...rest } = entries;
  const epochDay = isYear(epoch) ? `${epoch}-01-01` : epoch;
  const own: Record<keyof Layout, unknown> = { epoch: epochDay, unitMs, timeBits, nodeBits, sequenceBits, nodeLast };
  return {
    kind,
    ...rest,
    reset: reset === AS_PRINTED ? undefined : reset,
    layout: layout === OWN_LAYOUT ? own : layout,
  };
}

/** The service would read a year as Unix ms. */
const isYear = (epoch = ''): boolean => /^\d{4}$/.test(epoch);

function numeric(name: KeyField | keyof Layout, placeholder: string): VNode {
  return <Field name={name} inputMode="numeric" placeholder={placeholder} />;
}

function StrategyField({ typed, strategies }: { typed: string | undefined; strategies: string[] }): VNode {
  const offer = strategies.length > 0 ? `It has: ${strategies.join(', ')}.` : 'It has none.';
  const lack = `This server has no strategy "${typed}", so it could not mint the key. ${offer}`;
  return (
    <>
      <Field name="strategy" list="strategies" required placeholder="from the config" />
      <datalist id="strategies">
        {strategies.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {typed && !strategies.includes(typed) && <Warnings warnings={[lack]} />}
    </>
  );
}

function OwnLayoutFields({ epoch }: { epoch: string | undefined }): VNode {
  return (
    <>
      <div class="fields">
        <Field
          name="epoch"
          placeholder="2026-01-01"
          pattern="\s*(0|\d{4}|\d{12,13}|\d{4}-.+)\s*"
          title="A year, a date like 2024-01-01, or Unix ms"
        />
        {numeric('unitMs', '1')}
        {numeric('timeBits', '41')}
        {numeric('nodeBits', '10')}
        {numeric('sequenceBits', '12')}
      </div>
      {isYear(epoch) && <p class="note">Time starts on 1 January {epoch}, in UTC.</p>}
      <Switch name="nodeLast">The node goes in the lowest bits</Switch>
    </>
  );
}
