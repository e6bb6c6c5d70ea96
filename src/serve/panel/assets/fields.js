// The control for each type of setting in settings.json.

import { el } from './dom.js';
import { t } from './language.js';

/**
 * @typedef {object} Field
 * @property {string} key
 * @property {'text' | 'number' | 'switch' | 'choice' | 'prose' | 'list' | 'pairs' | 'blocks'} type
 * @property {[string, string]} label
 * @property {[string, string]} [help]
 * @property {[number, number]} [range]
 * @property {string} [step]
 * @property {(string | boolean | null)[]} [options]
 *
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} input
 * @property {() => unknown} read Null stands for the default.
 */

/** @type {(text: string) => string[]} */
const linesOf = (text) => text.split('\n').map((line) => line.trim()).filter(Boolean);

/** @type {(line: string, mark: string) => string[]} */
function halves(line, mark) {
  const [first, ...rest] = line.split(mark);
  return [first.trim(), rest.join(mark).trim()];
}

/** How a value of several lines is shown, and read back. @type {Record<string, [(value: any) => string, (text: string) => unknown]>} */
const NOTATIONS = {
  prose: [String, String],
  list: [(items) => items.join('\n'), linesOf],
  pairs: [
    (pairs) => Object.entries(pairs).map((pair) => pair.join(' = ')).join('\n'),
    (text) => Object.fromEntries(linesOf(text).map((line) => halves(line, '='))),
  ],
  blocks: [
    (/** @type {{from: string, to: string | null}[]} */ blocks) => blocks.map(({ from, to }) => (to ? `${from} => ${to}` : from)).join('\n'),
    (text) => linesOf(text).map((line) => halves(line, '=>')).map(([from, to]) => (to ? { from, to } : { from })),
  ],
};

/** @param {string | boolean | null} option */
function optionName(option) {
  if (typeof option === 'boolean') return option ? t('on', '开') : t('off', '关');
  return option ?? t('default', '默认');
}

/** @type {(field: Field, value: unknown, usual: unknown) => Control} */
export function control({ type, range, step, options = [] }, value, usual) {
  const [text, placeholder] = [value, usual].map((given) => String(given ?? ''));
  switch (type) {
    case 'switch': {
      const input = el('input', { type: 'checkbox', role: 'switch', checked: value === true });
      return { input, read: () => input.checked };
    }
    case 'choice': {
      const input = el('select', {}, ...options.map((option) => el('option', { selected: option === value }, optionName(option))));
      return { input, read: () => options[input.selectedIndex] };
    }
    case 'number': {
      const [min, max] = (range ?? []).map(String);
      const input = el('input', { type: 'number', min, max, step: step ?? '1', value: text, placeholder });
      return { input, read: () => (input.value === '' ? null : input.valueAsNumber) };
    }
    case 'text': {
      const input = el('input', { value: text, placeholder, spellcheck: false });
      return { input, read: () => input.value.trim() || null };
    }
    default: {
      const [show, parse] = NOTATIONS[type];
      const input = el('textarea', { rows: type === 'prose' ? 4 : 2, value: value ? show(value) : '', spellcheck: false });
      // Where the default is a list, an empty one is a choice of its own.
      return { input, read: () => (input.value.trim() || usual ? parse(input.value) : null) };
    }
  }
}
