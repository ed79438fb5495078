// An out-of-memory error: what was held then, and the map of the pool that refused.

const OPEN_SEGMENTS = 12;

/** The request and each segment as bars of one scale, which shows at a glance whether a hole would have fitted. */
function segmentMap(error, lines) {
  const { segments, freeBytes, unmappedSegments, unmappedBytes } = error.map;
  const widest = Math.max(error.requestBytes, ...segments.map((segment) => segment.bytes));
  const bar = (name, bytes, ...pieces) =>
    html(
      "div.segment",
      {},
      html("span.figure", {}, name),
      html("div", {}, html("div.pieces", { style: { width: `${(100 * bytes) / widest}%` } }, pieces)),
    );
  const piece = (kind, bytes, colour, tip, text) =>
    html(`i.${kind}`, { style: { flex: `${bytes} 0 0`, "--colour": colour }, ...withTip(tip) }, bytes > widest / 9 && text);
  const known = (recorded) => {
    const [bytes, line] = recorded;
    if (recorded.length === 1) return piece("hole", bytes, "none", () => `${size(bytes)} free`, `${size(bytes)} free`);
    return piece("used", bytes, lines.colour(line), () => [lines.labelled(line), size(bytes)]);
  };
  const row = ({ bytes, pieces }) => {
    const rest = bytes - sum(pieces.map(([bytes]) => bytes));
    const unmapped = rest > 0 && piece("unmapped", rest, "none", () => `${size(rest)} not mapped`, "not mapped");
    return bar(size(bytes), bytes, pieces.map(known), unmapped);
  };
  const asked = error.requestBytes > 0 && `${size(error.requestBytes)} asked for`;
  const rest = segments.slice(OPEN_SEGMENTS);
  return [
    html("h3", {}, `${error.layer}'s pool: ${size(freeBytes)} free, the largest hole ${size(error.largestHoleBytes)}`),
    html(
      "div.map",
      {},
      asked && bar("request", error.requestBytes, piece("request", error.requestBytes, "none", () => asked, asked)),
      segments.slice(0, OPEN_SEGMENTS).map(row),
      rest.length > 0 && html("details", {}, html("summary", {}, count(rest.length, "more segment")), rest.map(row)),
    ),
    note(
      "A bar is one segment, with its arrays in their lines' colours. Those with the most free space come first.",
      unmappedSegments > 0 && ` Not mapped: ${count(unmappedSegments, "more segment")}, of ${size(unmappedBytes)}.`,
    ),
  ];
}

function errorView(error, lines) {
  const request = error.requestBytes == null ? "Memory" : size(error.requestBytes);
  const shares = error.shares.map((share) => `${share.name} ${size(share.bytes)}`);
  if (error.cardFreeBytes != null) shares.push(`free on the card ${size(error.cardFreeBytes)}`);
  const list = (title, holdings) => holdings.length > 0 && html("div", {}, html("h3", {}, title), lines.holdings(holdings));
  const noMap = error.isMapOmitted
    ? "This error's map is left out to keep the file small."
    : "No map of a pool was recorded for this error.";
  return [
    html("p", {}, `${request} ${error.where} was refused by ${error.layer} at `, lines.quoted(error.line)),
    note(error.recovered && "The program recovered. ", shares.length > 0 && `At that moment: ${shares.join(", ")}.`),
    lines.foldedStack(error.stack),
    error.map ? segmentMap(error, lines) : note(noMap),
    html("div.pair", {}, list("Held then", error.holdings), list("Free space that each line pins", error.pinnedBy)),
  ];
}

function errorsSection({ errors, errorCount }, lines) {
  if (errors.length === 0) return null;
  const view = html("div", {}, errorView(errors[0], lines));
  const name = (error) => `Error ${number(error.number)} of ${number(errorCount)}, after ${duration(error.seconds)}`;
  const show = (index) => put(view, errorView(errors[index], lines));
  return panel("errors", "Out of memory", errors.length > 1 && picker("Error", errors.map(name), show), view);
}

