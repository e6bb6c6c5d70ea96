// Start a calibration, and show its result and the plots.

/** @import { Calibration, Served } from './types.js' */
import { call, servers, start, status } from './api.js';
import { attempt, button, card, el, fill, labelled, note, numberIn, row, toolbar, verdictBadge } from './dom.js';
import { chinese, t } from './language.js';

/** By the names that the command prints. @type {Record<string, string>} */
const FIGURES_IN_CHINESE = {
  window: '窗口',
  'working window': '工作窗口',
  'characters/token': '每 token 字符数',
  'prefill, tokens/s': '预填充（token/秒）',
  'decode, tokens/s': '解码（token/秒）',
  'first token': '首个 token',
  'on the GPU': 'GPU 占比',
  'lines a bite': '每批行数',
  'rare causes found': '罕见原因召回',
  'tool calls': '工具调用',
  classify: '分类',
  qa: '问答',
  extract: '抽取',
  summary: '摘要',
  code: '代码',
};

/** @param {Calibration} calibration */
export function calibrationResult({ verdict, reasons, figures, stored }) {
  const pairs = figures.map(([name, value]) =>
    el('div', {}, el('dt', 'note', t(name, FIGURES_IN_CHINESE[name] ?? name)), el('dd', {}, value)),
  );
  const fate = stored
    ? t('Saved in calibration.json.', '已保存到 calibration.json。')
    : t('Not saved, since this run measured too little.', '本次测得的内容太少，未保存。');
  return el(
    'div',
    'stack',
    row(verdictBadge(verdict), note(reasons.join(' · '))),
    el('dl', 'figures', ...pairs),
    note(`${t('95% intervals in brackets.', '括号内为 95% 区间。')} ${fate}`),
  );
}

export function calibrationView() {
  const model = el('select', { id: 'model' });
  const budget = el('input', { id: 'budget', type: 'number', min: '1', max: '86400', value: '300', required: true });
  const plots = el('div');
  /** @type {Served[]} */
  let choices = [];

  async function drawPlots() {
    // The one piece of markup from the server, which has escaped all text in it.
    const markup = await call('plots', { chinese });
    fill(plots, ...new DOMParser().parseFromString(markup, 'text/html').body.children);
  }

  function calibrate() {
    const served = choices[model.selectedIndex];
    if (!served) throw new Error(t('There is no model to calibrate. Start one under Launch.', '没有可校准的模型。请先在“启动”页启动一个。'));
    return start({ calibrate: { served, seconds: numberIn(budget) } });
  }

  const bar = toolbar(
    button(t('Calibrate', '开始校准'), calibrate, 'primary job'),
    labelled(t('Model', '模型'), model),
    labelled(t('Budget, in seconds', '时间预算（秒）'), budget),
  );
  const about = t(
    'Measures the window, speed, tool calls, lines a bite and five kinds of task. Leave the model otherwise idle. Cancelling keeps what was measured.',
    '测量窗口、速度、工具调用、每批行数和五类任务。期间请勿让模型处理其他请求。取消后会保留已测得的结果。',
  );
  const root = el('div', 'stack', card(t('Calibrate a model', '校准模型'), [], bar, note(about)), plots);

  servers.watch(
    (now) => now.servers.flatMap(({ endpoint, models }) => models.filter((one) => !one.remote).map(({ id }) => ({ endpoint, model: id }))),
    (found) => {
      const chosen = model.value;
      choices = found;
      const labels = found.map((served) => `${served.model} · ${served.endpoint}`);
      fill(model, ...labels.map((label) => el('option', { value: label, selected: label === chosen }, label)));
    },
  );
  status.watch(
    ({ job }) => job?.kind === 'calibrate' && job.state !== 'running' && job.id,
    (ended) => ended && !root.hidden && attempt(drawPlots),
  );
  return { root, open: drawPlots };
}
