// The shapes of what the server sends.

/**
 * @typedef {{code: 'conflict' | 'risky' | 'failed', message: string, hint?: string | null}} Problem
 * @typedef {{endpoint: string, model: string}} Served
 * @typedef {'agent' | 'delegate' | 'unfit' | 'unknown'} Verdict
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {string} preset
 * @property {string | null} model
 * @property {number | null} window
 * @property {string | null} delegation The mode, or null while it is off.
 * @property {{calls: number, cloudTokensSaved: number} | null} delegated
 * @property {string | null} configError
 * @property {string | null} revision
 * @property {Job | null} job
 * @property {Exchange[]} requests
 * @property {{at: string, text: string}[]} log
 *
 * @typedef {object} Job
 * @property {number} id
 * @property {'launch' | 'test' | 'calibrate' | 'connect' | 'disconnect'} kind
 * @property {string} subject
 * @property {number | null} budgetSeconds
 * @property {'running' | 'done' | 'failed' | 'cancelled'} state
 * @property {string} progress
 * @property {number} seconds
 * @property {Result | null} result
 * @property {Problem | null} problem
 *
 * @typedef {object} Result
 * @property {string} [endpoint]
 * @property {string} [model]
 * @property {boolean} [started]
 * @property {{reply: string, seconds: number, firstTokenSeconds: number | null}} [test]
 * @property {Calibration} [calibration]
 * @property {Setup} [setup]
 *
 * @typedef {object} Calibration
 * @property {Verdict} verdict
 * @property {string[]} reasons
 * @property {[string, string][]} figures
 * @property {boolean} stored
 *
 * @typedef {{provider: string | null, changes: {path: string, diff: string}[], notes: string[]}} Setup
 * @typedef {{beforeBytes: number, afterBytes: number, keptTools: string[], hiddenTools: string[]}} Saving
 *
 * @typedef {object} Exchange
 * @property {number} id
 * @property {string} at
 * @property {string} model
 * @property {'step' | 'compaction' | 'title'} purpose
 * @property {Saving} saving
 * @property {number | null} promptTokens
 * @property {number | null} outputTokens
 * @property {number} seconds
 * @property {string} outcome
 * @property {string[]} notes
 *
 * @typedef {object} Server
 * @property {string} endpoint
 * @property {string} [kind]
 * @property {string | null} [version]
 * @property {number} [latencyMs]
 * @property {number | null} pid Only for a server that dsh-bench started.
 * @property {Model[]} models
 * @property {string[]} notes
 * @property {Problem} [problem]
 *
 * @typedef {object} Model
 * @property {string} id
 * @property {number | null} sizeBytes
 * @property {string | null} quantization
 * @property {number | null} nativeContext
 * @property {boolean} persona
 * @property {boolean} remote
 * @property {'fresh' | 'stale' | 'none'} calibration
 * @property {string[]} calibrationNotes
 * @property {Verdict | null} verdict
 *
 * @typedef {{servers: Server[], commands: string[]}} Servers
 * @typedef {{grade: 'ok' | 'warn' | 'risky' | 'unknown', context: number, neededBytes: number}} Fit
 * @typedef {{path: string, name: string, sizeBytes: number, fit: Fit}} ModelFile
 *
 * @typedef {object} Scan
 * @property {{ramFreeBytes: number | null, gpus: {name: string | null, freeBytes: number | null}[]}} memory
 * @property {string[]} searched
 * @property {ModelFile[]} models
 * @property {{path: string, reason: string}[]} unreadable
 *
 * @typedef {{level: 'ok' | 'skipped' | 'warn' | 'fail', area: string, message: string, fix: string | null}} Finding
 * @typedef {{role: string, content?: string | {text?: string}[] | null, tool_calls?: unknown}} Message
 * @typedef {{messages: Message[], tools?: {function?: {name?: string}}[] | null}} ChatRequest
 * @typedef {Record<string, unknown>} Values
 * @typedef {{revision: string, path: string, values: Values, defaults: Values, flags: Values}} Settings
 *
 * @typedef {object} Replies The answer to each call.
 * @property {Status} status
 * @property {{before: ChatRequest, after: ChatRequest}} request
 * @property {string} plots
 * @property {{findings: Finding[]}} doctor
 * @property {Servers} servers
 * @property {Scan} scan
 * @property {unknown} stop
 * @property {Settings} settings
 * @property {Settings} save
 * @property {{profiles: string[], makeDefault: boolean}} profiles
 * @property {{revision: string, setup: Setup}} preview
 * @property {Job} start
 * @property {boolean} cancel
 */

/** A call that the server has refused, or that did not reach it. */
export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.message);
    this.problem = problem;
  }
}

/** @type {(error: unknown) => Problem} */
export const problemOf = (error) =>
  error instanceof Refusal ? error.problem : { code: 'failed', message: error instanceof Error ? error.message : String(error) };
