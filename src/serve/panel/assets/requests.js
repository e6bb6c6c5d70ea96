// Recent requests, each with its saving and a view of it before and after trimming.

/** @import { ChatRequest, Exchange, Message, Saving } from './types.js' */
import { call, status } from './api.js';
import { badge, button, card, dialog, el, fill, note, row, table } from './dom.js';
import { bytes, clock, number, seconds, t } from './language.js';

export const noRequests = () =>
  note(t('None yet. Requests show here once DSH sends them through the proxy.', '暂无请求。DSH 通过代理发送请求后会显示在这里。'));

/** @param {Saving} saving */
function saved({ beforeBytes, afterBytes }) {
  const percent = Math.round(100 - (100 * afterBytes) / beforeBytes);
  return percent < 0 ? t(`${-percent}% larger`, `增加 ${-percent}%`) : t(`${percent}% saved`, `节省 ${percent}%`);
}

/** @param {Saving} saving */
export function savingBar(saving) {
  const { beforeBytes, afterBytes, keptTools, hiddenTools } = saving;
  /** @type {(label: string, size: number, tools: number, look: string) => HTMLElement[]} */
  const bar = (label, size, tools, look) => [
    el('span', 'note', label),
    el('progress', { className: look, max: Math.max(beforeBytes, afterBytes), value: size, ariaLabel: label }),
    el('span', {}, `${bytes(size)} · ${t(`${tools} tools`, `${tools} 个工具`)}`),
  ];
  const before = bar(t('Before', '裁剪前'), beforeBytes, keptTools.length + hiddenTools.length, 'before');
  const after = bar(t('After', '裁剪后'), afterBytes, keptTools.length, 'after');
  return el('div', 'saving', el('strong', {}, saved(saving)), el('div', 'bars', ...before, ...after));
}

/** @param {Message} message */
function textOf({ content, tool_calls: calls }) {
  const parts = Array.isArray(content) ? content.map((part) => part.text ?? t('[image]', '[图片]')) : [content];
  return [...parts, calls && JSON.stringify(calls, null, 2)].filter(Boolean).join('\n');
}

/** The messages, then the tools, each as a title and a text. @param {ChatRequest} request */
const partsOf = ({ messages, tools }) => [
  ...messages.map((message) => ({ title: message.role, text: textOf(message), open: true })),
  ...(tools ?? []).map((tool) => ({ title: `${tool.function?.name}()`, text: JSON.stringify(tool.function, null, 2) ?? '', open: false })),
];

/**
 * One side, with the lines marked that the other side lacks.
 * @type {(title: string, request: ChatRequest, other: ChatRequest, mark: 'ins' | 'del') => HTMLElement}
 */
function side(title, request, other, mark) {
  const others = partsOf(other);
  const [titles, shared] = [new Set(others.map((part) => part.title)), new Set(others.flatMap((part) => part.text.split('\n')))];
  const blocks = partsOf(request).map((part) => {
    const lines = part.text.split('\n');
    const body = el('pre', 'diff');
    for (const line of lines) body.append(shared.has(line) || !line ? `${line}\n` : el(mark, {}, line));
    const name = el(titles.has(part.title) ? 'span' : mark, {}, part.title);
    const size = el('span', 'note', t(` ${number(part.text.length)} characters`, ` ${number(part.text.length)} 字符`));
    const open = part.open && (messagesFew(request) || lines.some((line) => !shared.has(line)));
    return el('details', { open }, el('summary', {}, name, size), body);
  });
  const column = el('div', 'side', el('h3', {}, title));
  for (const block of blocks) column.append(block);
  return column;
}

/** In a long conversation only the changed messages are unfolded. @param {ChatRequest} request */
const messagesFew = (request) => request.messages.length <= 6;

/** @param {Exchange} exchange */
export const compareButton = ({ id, saving, notes }) =>
  button(t('Before and after', '前后对比'), async () => {
    const { before, after } = await call('request', { id });
    const sides = [side(t('As the client sent it', '客户端发来的'), before, after, 'del'), side(t('As the proxy sent it on', '代理转发的'), after, before, 'ins')];
    dialog(t(`Request ${id}`, `请求 ${id}`), savingBar(saving), ...notes.map(note), el('div', 'sides', ...sides));
  });

/** @type {(exchange: Exchange) => import('./dom.js').Child[]} */
function requestRow(exchange) {
  const { at, model, purpose, saving, outcome } = exchange;
  const purposes = { step: '', title: t('title', '标题'), compaction: t('compaction', '压缩') };
  const tone = ['stop', 'tool_calls'].includes(outcome) ? 'good' : ['length', 'cancelled'].includes(outcome) ? 'warn' : 'bad';
  return [
    row(el('strong', {}, model), purposes[purpose] && badge(purposes[purpose])),
    clock(at),
    el('div', {}, saved(saving), note(`${bytes(saving.beforeBytes)} → ${bytes(saving.afterBytes)}`)),
    `${number(exchange.promptTokens)} + ${number(exchange.outputTokens)}`,
    seconds(exchange.seconds),
    badge(outcome, tone),
    row(compareButton(exchange)),
  ];
}

export function requestsView() {
  const list = el('div');
  const heads = [t('Model', '模型'), t('At', '时间'), t('Saving', '节省'), t('Tokens in + out', '输入 + 输出 token'), t('Took', '用时'), t('Ended', '结果'), ''];
  status.watch(
    (now) => now.requests,
    (requests) => fill(list, requests.length > 0 ? table(heads, requests.map(requestRow)) : noRequests()),
  );
  return { root: card(t('Recent requests', '最近的请求'), [], list) };
}
