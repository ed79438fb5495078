// Figures in words, as the text report spells them.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** By their number of decimals. Like Rust, they round a half to the even digit. */
const ROUNDINGS = [0, 1, 2].map((digits) => {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
  return new Intl.NumberFormat("en-US", { ...options, useGrouping: false }).format;
});

/** A size to three figures, such as `1.41 GiB`. */
function size(bytes) {
  if (bytes < 0) return `-${size(-bytes)}`;
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  const value = bytes / 1024 ** power;
  const decimals = Number.isInteger(value) || value >= 99.95 ? 0 : value < 9.995 ? 2 : 1;
  return `${ROUNDINGS[decimals](value)} ${UNITS[power]}`;
}

const number = new Intl.NumberFormat("en-US").format;
const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The largest unit of time that suits `seconds`, as its length and its name. */
const timeUnit = (seconds) =>
  [
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ].find(([unit]) => seconds >= 2 * unit) ?? [0.001, "ms"];

function duration(seconds, [unit, name] = timeUnit(seconds)) {
  return `${Number((seconds / unit).toPrecision(3))} ${name}`;
}

/** A long position without its folders. */
const brief = (position) => (position.length > 28 ? position.replace(/^.*\//, "…/") : position);

/** The class that colours a verdict or a finding. */
function tone(kind) {
  if (kind === "healthy") return "good";
  return kind === "leak" || kind.startsWith("oom-") ? "bad" : "doubtful";
}

const KIND_NAMES = {
  "oom-too-big-request": "request too big",
  "oom-leak": "leak",
  "oom-retained": "idle memory",
  "oom-neighbour": "other processes",
  "oom-pool-reserved": "a pool's cache",
  "oom-fragmentation": "fragmentation",
  "oom-working-set": "work too big",
  "pool-hoarding": "a pool's cache",
};

const kindName = (kind) => KIND_NAMES[kind] ?? kind;

function verdictName(verdict) {
  if (verdict.startsWith("oom-")) return `OUT OF MEMORY (${kindName(verdict)})`;
  return verdict === "healthy" ? verdict : verdict.toUpperCase();
}
