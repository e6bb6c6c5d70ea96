// The last request's saving, and the servers with their models.

/** @import { Model, Server } from './types.js' */
import { call, servers, start, status, typed } from './api.js';
import { addButton, undoButton } from './connect.js';
import { badge, button, card, el, fill, labelled, note, row, table, toolbar, trouble, verdictBadge } from './dom.js';
import { bytes, number, t } from './language.js';
import { compareButton, noRequests, savingBar } from './requests.js';

/** @type {Record<string, string>} */
const KINDS = { ollama: 'Ollama', llamacpp: 'llama.cpp', vllm: 'vLLM', lmstudio: 'LM Studio', openai: 'OpenAI API' };

/** @param {Model} model */
function standing({ calibration, verdict, calibrationNotes }) {
  const mark = {
    fresh: verdict ? verdictBadge(verdict) : badge(t('calibrated', '已校准'), 'good'),
    stale: badge(t('stale', '已过期'), 'warn'),
    none: badge(t('not calibrated', '未校准')),
  }[calibration];
  return el('div', {}, mark, ...calibrationNotes.map(note));
}

/** @type {(endpoint: string, model: Model) => import('./dom.js').Child[]} */
function modelRow(endpoint, model) {
  const served = { endpoint, model: model.id };
  const test = button(t('Test run', '试运行'), () => start({ test: served }), 'job');
  return [
    row(
      el('strong', {}, model.id),
      model.remote && badge(t('cloud', '云端'), 'warn'),
      model.persona && badge(t('built-in persona', '自带人设'), 'warn'),
    ),
    [bytes(model.sizeBytes), model.quantization].filter(Boolean).join(' · '),
    number(model.nativeContext),
    standing(model),
    !model.remote && row(test, addButton(served)),
  ];
}

/** @type {(server: Server, latency: HTMLElement) => HTMLElement} */
function serverBlock({ endpoint, kind, version, pid, models, notes, problem }, latency) {
  const stop = () => call('stop', { pid }).then(() => servers.refresh());
  const heads = [t('Model', '模型'), t('Size', '大小'), t('Native context', '原生上下文'), t('Calibration', '校准'), ''];
  const state = problem ? t('not reachable', '无法连接') : t('reachable', '可连接');
  return el(
    'div',
    'server',
    row(
      el('span', { className: `light ${problem ? 'bad' : 'good'}`, role: 'img', ariaLabel: state }),
      kind && el('strong', { title: version ?? '' }, KINDS[kind] ?? kind),
      el('code', {}, endpoint),
      latency,
      pid !== null && button(t('Stop', '停止'), stop, 'end'),
    ),
    problem ? trouble(problem) : models.length === 0 && note(t('It has no models yet.', '该服务还没有模型。')),
    models.length > 0 && table(heads, models.map((model) => modelRow(endpoint, model))),
    ...notes.map(note),
  );
}

function serversCard() {
  const list = el('div', 'stack', note(t('Looking…', '查找中…')));
  /** @type {HTMLElement[]} */
  let latencies = [];
  servers.watch(
    (now) => now.servers.map((server) => ({ ...server, latencyMs: 0 })),
    (found) => {
      latencies = found.map(() => el('span', 'note'));
      const none = t('No model server answers. Start one under Launch, or type its address below.', '没有发现模型服务。请在“启动”页启动一个，或在下方输入地址。');
      fill(list, found.length === 0 && note(none), ...found.map((server, index) => serverBlock(server, latencies[index])));
    },
  );
  servers.watch(
    (now) => now.servers,
    (found) => found.forEach(({ latencyMs }, index) => fill(latencies[index], !!latencyMs && `${number(latencyMs, 1)} ms`)),
  );

  const address = el('input', { id: 'address', placeholder: 'http://127.0.0.1:8000', size: 30 });
  const look = button(t('List its models', '列出模型'), async () => {
    typed.endpoint = address.value.trim() || null;
    await servers.refresh().catch((error) => {
      typed.endpoint = null;
      throw error;
    });
  });
  return card(
    t('Model servers', '模型服务'),
    [undoButton(), button(t('Refresh', '刷新'), () => servers.refresh())],
    list,
    toolbar(look, labelled(t('Import from an endpoint', '从服务地址导入'), address)),
  );
}

export function overview() {
  const saving = el('div');
  status.watch(
    // DSH's title request and setup's test have no tools, and would hide the request that matters.
    ({ requests }) => requests.find(({ saving: { keptTools, hiddenTools } }) => keptTools.length + hiddenTools.length > 0) ?? requests.at(0),
    (last) =>
      fill(saving, card(t('Last request', '最近一次请求'), [last && compareButton(last)], last ? savingBar(last.saving) : noRequests())),
  );
  return { root: el('div', 'stack', saving, serversCard()) };
}
