// The doctor's findings and the proxy's log.

/** @import { Finding } from './types.js' */
import { call, status } from './api.js';
import { badge, button, card, el, fill, note } from './dom.js';
import { clock, t } from './language.js';

/** @param {Finding} finding */
function findingRow({ level, area, message, fix }) {
  const mark = {
    ok: badge(t('ok', '正常'), 'good'),
    skipped: badge(t('skipped', '已跳过')),
    warn: badge(t('warning', '警告'), 'warn'),
    fail: badge(t('failure', '故障'), 'bad'),
  }[level];
  return el('div', 'finding', el('div', {}, mark), el('div', {}, el('p', {}, el('strong', {}, `${area} `), message), fix && note(`→ ${fix}`)));
}

export function healthView() {
  const about = t("Checks the servers, the settings, the profiles and DSH's own files. No tokens are generated.", '检查模型服务、设置、校准档案和 DSH 的配置文件，不生成任何 token。');
  const [findings, log] = [el('div', 'stack', note(about)), el('div', 'log')];
  const check = async () => fill(findings, ...(await call('doctor')).findings.map(findingRow));
  status.watch(
    (now) => now.log,
    (lines) => fill(log, ...lines.toReversed().flatMap(({ at, text }) => [el('time', 'note', clock(at)), el('span', {}, text)])),
  );
  const doctor = card(t('Doctor', '诊断'), [button(t('Run the checks', '开始检查'), check, 'primary')], findings);
  return { root: el('div', 'stack', doctor, card(t('Log, newest first', '日志（最新在前）'), [], log)) };
}
