// Add a model to DSH or take it out again, after showing what will change.

/** @import { Served, Setup } from './types.js' */
import { call, start } from './api.js';
import { button, dialog, el, fill, note, row, trouble } from './dom.js';
import { t } from './language.js';
import { problemOf } from './types.js';

/** @param {Setup} setup */
const diffs = ({ changes, notes }) => [
  ...notes.map((text) => el('p', 'notice warn', text)),
  changes.length === 0 && el('p', {}, t('No file needs a change.', '没有需要修改的文件。')),
  ...changes.map(({ path, diff }) => {
    const changed = diff.split('\n').filter((line) => /^[+-]/.test(line));
    const lines = changed.map((line) => el(line.startsWith('+') ? 'ins' : 'del', {}, line));
    return el('div', {}, note(path), el('pre', 'diff', ...lines));
  }),
];

/** @param {Setup} setup */
export function setupResult({ provider, changes, notes }) {
  const summary = provider
    ? t(`The test request was answered. Start DSH again: it has the model under “${provider}”.`, `测试请求已成功。重新启动 DSH 后，模型位于“${provider}”下。`)
    : t('What setup added has been taken out.', '已移除配置时添加的内容。');
  return el('div', 'stack', el('p', {}, summary), ...changes.map(({ path }) => note(path)), ...notes.map(note));
}

/**
 * @param {string} title
 * @param {() => unknown} wishNow
 * @param {HTMLElement[]} controls
 */
async function review(title, wishNow, ...controls) {
  const body = el('div', 'stack');
  const sheet = dialog(title, ...controls, body);
  let latest = 0;

  async function preview() {
    const [wish, turn] = [wishNow(), ++latest];
    fill(body, note(t('Reading…', '读取中…')));
    const content = await call('preview', wish).then(
      ({ revision, setup }) => {
        const apply = () => start({ connect: { wish, revision } }).then(() => sheet.close());
        const agree = button(t('Make these changes', '应用这些更改'), apply, 'primary job');
        return [...diffs(setup), setup.changes.length > 0 && el('footer', 'row', agree)];
      },
      (error) => [trouble(problemOf(error))],
    );
    if (turn === latest) fill(body, ...content);
  }

  sheet.addEventListener('change', preview);
  await preview();
}

/** @param {Served} served */
async function add(served) {
  const { profiles, makeDefault } = await call('profiles');
  const boxes = profiles.map((value) => el('input', { type: 'checkbox', checked: true, value }));
  const asDefault = el('input', { type: 'checkbox', checked: makeDefault });
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  await review(
    t(`Add ${served.model} to DSH`, `把 ${served.model} 添加到 DSH`),
    () => ({ add: { served, profiles: chosen(), makeDefault: asDefault.checked } }),
    row(note(t('Profiles', '配置档')), ...boxes.map((box) => el('label', 'row', box, box.value))),
    el('label', 'row', asDefault, t("Make it DSH's default model", '设为 DSH 的默认模型')),
  );
}

/** @type {(served: Served, kind?: string) => HTMLElement} */
export const addButton = (served, kind = '') => button(t('Add to DSH…', '添加到 DSH…'), () => add(served), `job ${kind}`);

export const undoButton = () =>
  button(t('Undo setup…', '撤销配置…'), () => review(t('Undo setup', '撤销配置'), () => 'undo'), 'job');
