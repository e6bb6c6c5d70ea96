// English and Chinese, and numbers as each writes them.

const STORED = 'dsh-bench-language';

export const chinese = (localStorage.getItem(STORED) ?? navigator.language).startsWith('zh');
export const locale = chinese ? 'zh-CN' : 'en-GB';

/** Both wordings stand where they are used, so neither can be missing. @type {(en: string, zh: string) => string} */
export const t = (en, zh) => (chinese ? zh : en);

export function switchLanguage() {
  localStorage.setItem(STORED, chinese ? 'en' : 'zh');
  location.reload();
}

/** @type {(value: number | null | undefined, digits?: number) => string} */
export const number = (value, digits = 0) => value?.toLocaleString(locale, { maximumFractionDigits: digits }) ?? '–';

/** @type {(value: number | null) => string} */
export const seconds = (value) => `${number(value, (value ?? 0) < 1 ? 2 : 1)} ${t('s', '秒')}`;

/** @type {(timestamp: string) => string} */
export const clock = (timestamp) => new Date(timestamp).toLocaleTimeString(locale);

/** @param {number | null} count */
export function bytes(count) {
  if (count === null) return '–';
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${number(count / 1024 ** power, 1)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}
