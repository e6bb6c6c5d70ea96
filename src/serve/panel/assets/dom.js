// Building blocks. Strings become text nodes, never markup.

/** @import { Problem, Verdict } from './types.js' */
import { isBusy } from './api.js';
import { t } from './language.js';
import { problemOf } from './types.js';

/**
 * @typedef {Node | string | null | undefined | false} Child
 * @typedef {'good' | 'warn' | 'bad' | 'plain'} Tone
 */

/** @type {(parent: Element, ...children: Child[]) => void} */
export const fill = (parent, ...children) => parent.replaceChildren(...children.flatMap((child) => child || []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {Child[]} children
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === 'string' ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const badge = (text, tone = 'plain') => el('span', `badge ${tone}`, text);

/** @type {(text: string) => HTMLElement} */
export const note = (text) => el('p', 'note', text);

/** @type {(...children: Child[]) => HTMLElement} */
export const row = (...children) => el('div', 'row', ...children);

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const labelled = (label, control) => el('label', 'labelled', el('span', 'note', label), control);

/** @type {(title: string, actions: Child[], ...children: Child[]) => HTMLElement} */
export const card = (title, actions, ...children) =>
  el('section', 'card', el('header', {}, el('h2', {}, title), row(...actions)), ...children);

/** A table that narrow screens show as a list. @type {(heads: string[], rows: Child[][]) => HTMLElement} */
export function table(heads, rows) {
  /** @type {(content: Child, column: number) => HTMLElement} */
  const cell = (content, column) => {
    const element = el('td', {}, content);
    if (column > 0 && heads[column]) element.dataset.head = heads[column];
    return element;
  };
  const head = el('thead', {}, el('tr', {}, ...heads.map((text) => el('th', {}, text))));
  return el('table', 'list', head, el('tbody', {}, ...rows.map((cells) => el('tr', {}, ...cells.map(cell)))));
}

/** @type {(problem: Problem, ...more: Child[]) => HTMLElement} */
export const trouble = ({ message, hint }, ...more) =>
  el('div', { className: 'notice bad', role: 'alert' }, el('p', {}, message), hint && note(`→ ${hint}`), ...more);

export const toasts = el('div', 'toasts');

/** Shows a failure of `action` until it is dismissed. @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    fill(toasts, trouble(problemOf(error), button(t('Close', '关闭'), () => fill(toasts))));
  }
}

/**
 * A button that ignores the second click of two, and any click while it works.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} kind `primary`, and `job` for one that must wait for the running job.
 */
export function button(label, action, kind = '') {
  const element = el('button', { type: 'button', className: kind, disabled: kind.includes('job') && isBusy() }, label);
  element.addEventListener('click', async (event) => {
    if (event.detail > 1 || element.ariaBusy) return;
    element.ariaBusy = 'true';
    fill(toasts);
    await attempt(action);
    element.ariaBusy = null;
  });
  return element;
}

/** Fields in a row, where Enter presses the button. @type {(press: HTMLElement, ...fields: Child[]) => HTMLElement} */
export function toolbar(press, ...fields) {
  const bar = el('div', 'row toolbar', ...fields, press);
  bar.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && !event.isComposing && event.target instanceof HTMLInputElement) press.click();
  });
  return bar;
}

/** Throws where the browser finds fault with what was typed. @param {HTMLInputElement} input */
export function numberIn(input) {
  if (!input.reportValidity()) throw new RangeError(input.validationMessage);
  return input.value === '' ? null : input.valueAsNumber;
}

/** @type {(title: string, ...children: Child[]) => HTMLDialogElement} */
export function dialog(title, ...children) {
  const close = button(t('Close', '关闭'), () => element.close());
  const element = el('dialog', { ariaLabel: title }, card(title, [close], ...children));
  element.addEventListener('close', () => {
    document.body.append(toasts);
    element.remove();
  });
  // All that is outside a modal dialog lies behind it.
  element.append(toasts);
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {Verdict} verdict */
export const verdictBadge = (verdict) =>
  ({
    agent: badge(t('fit to drive DSH', '可驱动 DSH'), 'good'),
    delegate: badge(t('fit for delegation only', '仅适合委派'), 'warn'),
    unfit: badge(t('unfit', '不适用'), 'bad'),
    unknown: badge(t('too little measured', '测量不足')),
  })[verdict];
