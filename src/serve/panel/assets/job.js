// The running job above every tab, and its result until the user moves on.

/** @import { Job, Result } from './types.js' */
/** @import { Child } from './dom.js' */
import { call, isBusy, servers, status } from './api.js';
import { calibrationResult } from './calibration.js';
import { addButton, setupResult } from './connect.js';
import { attempt, badge, button, card, el, fill, note, row, trouble } from './dom.js';
import { seconds, t } from './language.js';
import { launchAnyway } from './launch.js';

const DISMISSED = 'dsh-bench-dismissed-job';

const TITLES = {
  launch: t('Launch', '启动'),
  test: t('Test run', '试运行'),
  calibrate: t('Calibration', '校准'),
  connect: t('Add to DSH', '添加到 DSH'),
  disconnect: t('Undo setup', '撤销配置'),
};

/** By the word that opens a line of progress. @type {Partial<Record<Job['kind'], Record<string, string>>>} */
const STEPS = {
  launch: { Check: t('Check', '检查'), Start: t('Start the server', '启动服务'), Test: t('Test run', '试运行') },
  calibrate: {
    Window: t('Window', '窗口'),
    Speed: t('Speed', '速度'),
    'Tool calls': t('Tool calls', '工具调用'),
    'Lines a bite': t('Lines a bite', '每批行数'),
    Kinds: t('Kinds of task', '任务类型'),
  },
};

/** @param {Job} job */
function steps({ kind, state, progress }) {
  const all = Object.entries(STEPS[kind] ?? {});
  const reached = all.findIndex(([word]) => progress.startsWith(word));
  const items = all.map(([, label], index) => {
    const failed = index === reached && state === 'failed';
    const look = index === reached ? state : index < reached ? 'done' : '';
    return el('li', look, failed ? t(`${label} failed`, `${label}失败`) : label);
  });
  return all.length > 0 && el('ol', 'steps', ...items);
}

/** @type {(result: Result) => Child[]} */
function outcome({ endpoint, model, started, test, calibration, setup }) {
  const times = test && [seconds(test.seconds), seconds(test.firstTokenSeconds)];
  const facts = [
    started === false && t(`${endpoint} was running already.`, `${endpoint} 已在运行。`),
    started && t(`It runs at ${endpoint}.`, `运行于 ${endpoint}。`),
    times && t(`Answered in ${times[0]}, first token after ${times[1]}.`, `用时 ${times[0]}，首个 token ${times[1]}。`),
  ];
  return [
    test && el('blockquote', {}, test.reply),
    calibration && calibrationResult(calibration),
    setup && setupResult(setup),
    endpoint && row(note(facts.filter(Boolean).join(' ')), model && addButton({ endpoint, model }, 'primary end')),
  ];
}

export function jobCard() {
  const root = el('div', { id: 'job' });
  const [line, time] = [el('span', { className: 'note', role: 'status' }), el('span', 'note')];
  const meter = el('progress', { ariaLabel: t('Time used', '已用时间') });

  function dismiss() {
    if (isBusy()) return;
    sessionStorage.setItem(DISMISSED, JSON.stringify(status.value?.job));
    fill(root);
  }

  /** @param {Job} job */
  function show(job) {
    const running = job.state === 'running';
    const mark = {
      running: badge(t('running', '进行中')),
      done: badge(t('done', '已完成'), 'good'),
      failed: badge(t('failed', '失败'), 'bad'),
      cancelled: badge(t('cancelled', '已取消'), 'warn'),
    }[job.state];
    const action = running
      ? button(t('Cancel', '取消'), () => call('cancel', { id: job.id }))
      : button(t('Close', '关闭'), dismiss);
    root.className = `${job.kind} ${job.state}`;
    fill(
      root,
      card(
        `${TITLES[job.kind]} · ${job.subject}`,
        [time, mark, action],
        // A calibration passes the steps that its budget can't pay for, so its result speaks for itself.
        (running || job.kind === 'launch') && steps(job),
        running && meter,
        running && line,
        job.problem && trouble(job.problem, job.problem.code === 'risky' && launchAnyway()),
        ...(job.result ? outcome(job.result) : []),
      ),
    );
  }

  status.watch(
    ({ job }) => [job?.id, job?.state, job?.progress.split(':')[0]],
    () => {
      const job = status.value?.job;
      if (job && JSON.stringify(job) !== sessionStorage.getItem(DISMISSED)) show(job);
      else fill(root);
      for (const other of document.querySelectorAll('button.job')) other.toggleAttribute('disabled', isBusy());
      if (job && !isBusy()) attempt(() => servers.refresh());
    },
  );
  status.watch(({ job }) => job?.progress ?? '', (text) => fill(line, text.split(': ').slice(1).join(': ')));
  status.watch(
    ({ job }) => [job?.seconds ?? 0, job?.budgetSeconds ?? 0],
    ([used, budget]) => {
      fill(time, seconds(used), budget > 0 && ` / ${seconds(budget)}`);
      if (budget > 0) meter.value = used / budget;
      else meter.removeAttribute('value');
    },
  );
  addEventListener('hashchange', dismiss);
  return root;
}
