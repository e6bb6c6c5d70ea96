// The settings form. Only what the user has changed is sent.

/** @import { Control, Field } from './fields.js' */
/** @import { Settings } from './types.js' */
import { call, servers, status } from './api.js';
import { attempt, badge, button, card, el, fill, note, row } from './dom.js';
import { control } from './fields.js';
import { t } from './language.js';
import { problemOf } from './types.js';

export function settingsView() {
  const [form, conflict, state] = [el('form', 'stack'), el('div'), el('span', { id: 'saved', role: 'status' })];
  /** @type {Settings | undefined} */
  let loaded;
  /** @type {Map<string, unknown>} */
  const edits = new Map();

  function showState() {
    fill(state, edits.size > 0 && badge(t(`${edits.size} unsaved`, `${edits.size} 项未保存`), 'warn'));
  }

  /** @type {(field: Field, settings: Settings) => HTMLElement} */
  function fieldRow(field, { values, defaults, flags }) {
    const { key, label, help } = field;
    const saved = control(field, values[key], defaults[key]);
    const untouched = JSON.stringify(saved.read());
    /** @type {Control} */
    const { input, read } = edits.has(key) ? control(field, edits.get(key), defaults[key]) : saved;
    const flag = !!flags[key] && badge(t(`a flag sets this to ${flags[key]} here`, `此处已被命令行参数设为 ${flags[key]}`), 'warn');
    const words = el('span', {}, t(...label), ' ', el('code', 'note', key), help && note(t(...help)), flag);
    const line = el('label', { className: edits.has(key) ? 'field edited' : 'field' }, words, input);
    input.name = key;
    input.addEventListener('input', () => {
      if (line.classList.toggle('edited', JSON.stringify(read()) !== untouched)) edits.set(key, read());
      else edits.delete(key);
      showState();
    });
    return line;
  }

  /** Edits stay, on top of the file's values. @param {Settings} settings */
  async function show(settings) {
    /** @type {{title: [string, string], fields: Field[]}[]} */
    const groups = await (await fetch(`${location.origin}/panel/settings.json`)).json();
    loaded = settings;
    const rest = t(
      `Keys, programs, commands, files to read and the limits of delegation are set only in ${settings.path}`,
      `密钥、程序、命令、要读取的文件以及委派的访问范围只能在 ${settings.path} 中设置`,
    );
    fill(form, ...groups.map(({ title, fields }) => card(t(...title), [], el('div', {}, ...fields.map((field) => fieldRow(field, settings))))), note(rest));
    fill(conflict);
    showState();
  }

  const load = async () => show(await call('settings'));

  function showConflict() {
    const text = t('config.toml was changed elsewhere, so your edits are not saved yet.', 'config.toml 已在别处被修改，你的更改尚未保存。');
    const reload = button(t('Reload it and keep my edits', '重新载入并保留我的更改'), load);
    if (!conflict.firstChild) fill(conflict, el('div', { id: 'conflict', className: 'notice warn row', role: 'alert' }, text, reload));
  }

  async function save() {
    const edited = [...form.querySelectorAll('input')].filter((input) => edits.has(input.name));
    if (edits.size === 0 || !edited.every((input) => input.reportValidity())) return;
    try {
      const saved = await call('save', { revision: loaded?.revision, changes: Object.fromEntries(edits) });
      edits.clear();
      await show(saved);
    } catch (error) {
      if (problemOf(error).code === 'conflict') return showConflict();
      throw error;
    }
    fill(state, badge(t('Saved, and in force', '已保存并生效'), 'good'));
    await Promise.all([status.refresh(), servers.refresh()]);
  }

  function discard() {
    edits.clear();
    return load();
  }

  const saving = button(t('Save', '保存'), save, 'primary');
  const root = el('div', 'stack', form, el('div', 'savebar', conflict, row(saving, button(t('Discard', '放弃更改'), discard), state)));
  form.addEventListener('submit', (event) => event.preventDefault());
  addEventListener('beforeunload', (event) => edits.size > 0 && event.preventDefault());
  status.watch(
    (now) => now.revision,
    (revision) => {
      // Our own save changes the file too.
      if (!loaded || revision === loaded.revision || saving.ariaBusy) return;
      if (edits.size > 0) showConflict();
      else if (!root.hidden) attempt(load);
    },
  );
  return { root, open: () => edits.size > 0 || load() };
}
