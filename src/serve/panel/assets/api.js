// Calls to the server, and the state that all views share.

/** @import { Replies, Servers, Status } from './types.js' */
import { t } from './language.js';
import { Refusal } from './types.js';

/**
 * @template {keyof Replies} Name
 * @param {Name} name
 * @param {unknown} body
 * @returns {Promise<Replies[Name]>}
 */
export async function call(name, body = {}) {
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  // A page opened as user:token@host can fetch no relative address.
  const response = await fetch(`${location.origin}/api/${name}`, request).catch(() => {
    const hint = t('start DSH or `dsh-bench serve`', '请启动 DSH 或 `dsh-bench serve`');
    throw new Refusal({ code: 'failed', message: t('dsh-bench does not answer', 'dsh-bench 没有响应'), hint });
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Refusal({ code: 'failed', message: problem.error?.message ?? response.statusText, ...problem });
}

/**
 * The latest answer to one call.
 * @template T
 */
class Live {
  /** @type {T | undefined} */
  value;
  /** @type {((value: T) => void)[]} */
  #watchers = [];
  #load;
  #asked = 0;
  #shown = 0;

  /** @param {() => Promise<T>} load */
  constructor(load) {
    this.#load = load;
  }

  async refresh() {
    const turn = ++this.#asked;
    const value = await this.#load();
    if (turn < this.#shown) return;
    this.#shown = turn;
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /**
   * Calls `show` only when its part has changed, so that focus and selected text stay.
   * @template Part
   * @param {(value: T) => Part} select
   * @param {(part: Part) => void} show
   */
  watch(select, show) {
    /** @type {string | undefined} */
    let last;
    this.#watchers.push((value) => {
      const part = select(value);
      const json = JSON.stringify([part]);
      if (json === last) return;
      last = json;
      show(part);
    });
  }
}

/** A server that the user has typed in, listed beside the known ones. @type {{endpoint: string | null}} */
export const typed = { endpoint: null };

/** @type {Live<Status>} */
export const status = new Live(() => call('status'));
/** @type {Live<Servers>} */
export const servers = new Live(() => call('servers', { also: typed.endpoint }));

export const isBusy = () => status.value?.job?.state === 'running';

/** @param {object} work */
export async function start(work) {
  await call('start', { after: status.value?.job?.id ?? 0, work }).finally(() => status.refresh());
  scrollTo({ top: 0 });
}
