// The frame: header, status band, tabs and polling.

/** @import { Status } from './types.js' */
import { isBusy, servers, status } from './api.js';
import { calibrationView } from './calibration.js';
import { attempt, button, el, fill, note, toasts, trouble } from './dom.js';
import { healthView } from './health.js';
import { jobCard } from './job.js';
import { locale, number, switchLanguage, t } from './language.js';
import { launchView } from './launch.js';
import { overview } from './overview.js';
import { requestsView } from './requests.js';
import { settingsView } from './settings.js';
import { problemOf } from './types.js';

const BUSY_POLL_MS = 300;
const IDLE_POLL_MS = 1000;
const SERVERS_POLL_MS = 15_000;

/** @type {{name: string, title: string, root: HTMLElement, open?: () => unknown}[]} */
const tabs = [
  { name: 'overview', title: t('Overview', '概览'), ...overview() },
  { name: 'launch', title: t('Launch', '启动'), ...launchView() },
  { name: 'calibration', title: t('Calibration', '校准'), ...calibrationView() },
  { name: 'requests', title: t('Requests', '请求'), ...requestsView() },
  { name: 'settings', title: t('Settings', '设置'), ...settingsView() },
  { name: 'health', title: t('Doctor & log', '诊断与日志'), ...healthView() },
];
const links = tabs.map(({ name, title }) => el('a', { href: `#${name}` }, title));
const [version, band, offline, broken] = [el('span', 'note'), el('div', 'status'), el('div'), el('div')];

function showTab() {
  const chosen = tabs.find(({ name }) => location.hash === `#${name}`) ?? tabs[0];
  tabs.forEach((tab, index) => {
    tab.root.id = `${tab.name}-view`;
    tab.root.hidden = tab !== chosen;
    links[index].ariaCurrent = tab === chosen ? 'page' : null;
  });
  attempt(() => chosen.open?.());
}

/** @type {(now: Status) => string[][]} */
const facts = ({ model, window, preset, delegation, delegated }) => [
  [t('Proxy', '代理'), t('Running', '运行中'), `${location.host}/v1`],
  [
    t('Model', '模型'),
    model ?? t('None in use yet', '尚未使用'),
    window ? t(`window of ${number(window)} tokens`, `窗口 ${number(window)} token`) : t('window not known yet', '窗口尚未确定'),
  ],
  [t('Trimming', '裁剪'), preset, t('for requests through the proxy', '作用于经过代理的请求')],
  [
    t('Delegation', '委派'),
    delegation ?? t('Off', '已关闭'),
    delegated?.calls
      ? t(`about ${number(delegated.cloudTokensSaved)} cloud tokens saved`, `约节省 ${number(delegated.cloudTokensSaved)} 云端 token`)
      : t('no calls yet', '尚无调用'),
  ],
];

status.watch(facts, (rows) =>
  fill(band, ...rows.map(([name, value, detail]) => el('div', {}, note(name), el('strong', {}, value), note(detail)))),
);
status.watch((now) => now.version, (text) => fill(version, text));
status.watch(
  (now) => now.configError,
  (message) => {
    const hint = t('the last good settings stay in force until the file is corrected', '文件改正之前，沿用上一份有效设置');
    fill(broken, message && trouble({ code: 'failed', message, hint }));
  },
);

async function poll() {
  try {
    if (!document.hidden || !status.value) await status.refresh();
    fill(offline);
  } catch (error) {
    if (!offline.firstChild) fill(offline, trouble(problemOf(error)));
  }
  band.hidden = offline.hasChildNodes();
  setTimeout(poll, isBusy() ? BUSY_POLL_MS : IDLE_POLL_MS);
}

const brand = el('h1', {}, el('img', { src: '/panel/icon.svg', alt: '' }), 'dsh-bench', version);
document.documentElement.lang = locale;
fill(
  document.body,
  el('header', 'top', brand, el('nav', {}, ...links), button(t('中文', 'English'), switchLanguage)),
  el('main', {}, offline, broken, band, jobCard(), ...tabs.map((tab) => tab.root)),
  toasts,
);
addEventListener('hashchange', showTab);
showTab();
poll();
attempt(() => servers.refresh());
// A calibration's timings must not include our own requests.
setInterval(() => document.hidden || band.hidden || isBusy() || attempt(() => servers.refresh()), SERVERS_POLL_MS);
