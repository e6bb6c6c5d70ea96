// Find model files and start a server.

/** @import { ModelFile, Scan } from './types.js' */
/** @import { Child } from './dom.js' */
import { call, servers, start } from './api.js';
import { badge, button, card, el, fill, labelled, note, numberIn, row, table, toolbar } from './dom.js';
import { bytes, number, t } from './language.js';

const folder = el('input', { id: 'folder', placeholder: t('the usual download folders', '常用下载位置'), size: 32 });
const context = el('input', { id: 'context', type: 'number', min: '256', placeholder: t('largest that fits', '内存允许的最大值') });
const port = el('input', { id: 'port', type: 'number', min: '1', max: '65535', placeholder: t('the usual one', '默认端口') });

/** @type {object | undefined} */
let lastWanted;

/** @type {(target: string, proposed?: number) => Promise<void>} */
function launch(target, proposed) {
  lastWanted = { target, context: numberIn(context) ?? proposed, port: numberIn(port) };
  return start({ launch: lastWanted });
}

/** The confirmation that a risky start needs. */
export const launchAnyway = () =>
  lastWanted &&
  button(t('Start it anyway', '仍然启动'), () => start({ launch: { ...lastWanted, allowRisky: true } }), 'job');

/** @type {(file: ModelFile) => Child[]} */
const fileRow = ({ name, path, sizeBytes, fit }) => [
  el('div', {}, el('strong', {}, name), note(path)),
  bytes(sizeBytes),
  number(fit.context),
  bytes(fit.neededBytes),
  {
    ok: badge(t('fits', '充足'), 'good'),
    warn: badge(t('tight', '偏紧'), 'warn'),
    risky: badge(t('risky', '有风险'), 'bad'),
    unknown: badge(t('unknown', '未知')),
  }[fit.grade],
  row(button(t('Start', '启动'), () => launch(path, fit.context), 'primary job')),
];

/** @type {(scan: Scan) => Child[]} */
function findings({ memory, searched, models, unreadable }) {
  const gpus = memory.gpus.map((gpu) => `${gpu.name ?? 'GPU'} ${bytes(gpu.freeBytes)}`);
  const free = [`RAM ${bytes(memory.ramFreeBytes)}`, ...gpus].join(' · ');
  const heads = [t('Model', '模型'), t('Size', '大小'), t('Context', '上下文'), t('Needs', '所需内存'), t('Fit', '内存'), ''];
  return [
    models.length > 0
      ? table(heads, models.map(fileRow))
      : el('p', {}, t('No GGUF file was found. Type the folder that holds yours.', '没有找到 GGUF 文件。请输入模型所在的文件夹。')),
    ...unreadable.map(({ path, reason }) => el('p', 'notice warn', `${path}: ${reason}`)),
    note(t(`Free memory: ${free}`, `可用内存：${free}`)),
    searched.length > 0 && note(t('Searched: ', '已搜索：') + searched.join(' · ')),
  ];
}

export function launchView() {
  const about = t('Scan finds GGUF files, and checks whether weights and KV cache fit the free memory.', '扫描会查找 GGUF 文件，并检查权重和 KV 缓存能否放进可用内存。');
  const [found, others] = [el('div', 'stack', note(about)), row()];
  const scan = async () =>
    fill(found, ...findings(await call('scan', { folder: folder.value.trim() || null, context: numberIn(context) })));
  servers.watch(
    (now) => [...new Set(['ollama', ...now.commands])],
    (names) => fill(others, ...names.map((name) => button(t(`Start ${name}`, `启动 ${name}`), () => launch(name), 'job'))),
  );
  const bar = toolbar(
    button(t('Scan', '扫描'), scan, 'primary'),
    labelled(t('Folder', '文件夹'), folder),
    labelled(t('Context', '上下文'), context),
    labelled(t('Port', '端口'), port),
  );
  const own = t('Your own commands are added under [launch.commands] in config.toml, never from this page.', '自定义命令只能写在 config.toml 的 [launch.commands] 中，不能在本页添加。');
  return {
    root: el('div', 'stack', card(t('Model files', '模型文件'), [], bar, found), card(t('Other servers', '其他服务'), [], others, note(own))),
  };
}
