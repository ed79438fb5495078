// An out-of-memory error: what was held then, and the map of the pool that refused.

const MAP_ROWS = 8;

/** The request and the segments as bars of one scale, which shows at a glance whether a hole would have fitted. */
function segmentMap(error, lines) {
  const { segments, freeBytes, unmappedSegments, unmappedBytes } = error.map;
  const sizes = segments.map((segment) => segment.bytes);
  const poolRowBytes = Math.max(sum(sizes) / MAP_ROWS, ...sizes);
  const rowBytes = Math.max(poolRowBytes, Math.min(error.requestBytes, 4 * poolRowBytes));
  const bar = (bytes, ...pieces) =>
    html("div.pieces", { style: { width: `${Math.min(100, (100 * bytes) / rowBytes)}%` } }, pieces);
  const piece = (kind, bytes, text, tip = () => text, colour = "none") =>
    html(
      `i.${kind}`,
      { style: { flex: `${bytes} 0 0`, "--colour": colour }, ...withTip(tip) },
      bytes > rowBytes / 9 && text,
    );
  const used = (bytes, line) => piece("used", bytes, "", () => [lines.labelled(line), size(bytes)], lines.colour(line));
  const hole = (bytes) => piece("hole", bytes, `${size(bytes)} free`);
  const segment = ({ bytes, pieces }) => {
    const rest = bytes - sum(pieces.map(([pieceBytes]) => pieceBytes));
    const known = pieces.map((it) => (it.length === 1 ? hole(...it) : used(...it)));
    return bar(bytes, known, rest > 0 && piece("unmapped", rest, `${size(rest)} not mapped`));
  };
  const asked = `the request, ${size(error.requestBytes)}${error.requestBytes > rowBytes ? ", wider than the map" : ""}`;
  const request =
    error.requestBytes > 0 && html("div.asked", {}, bar(error.requestBytes, piece("request", 1, asked)), asked);
  return [
    html("h3", {}, `${error.layer}'s pool: ${size(freeBytes)} free, the largest hole ${size(error.largestHoleBytes)}`),
    html("div.map", {}, request, segments.map(segment)),
    note(
      `${count(segments.length, "segment")}, ${size(sum(sizes))} in all. Those with the most free space come first. `,
      "Arrays have their lines' colours, and holes are hatched.",
      unmappedSegments > 0 && ` Not mapped: ${count(unmappedSegments, "more segment")}, ${size(unmappedBytes)} in all.`,
    ),
  ];
}

function errorView(error, lines) {
  const request = error.requestBytes == null ? "Memory" : size(error.requestBytes);
  const shares = error.shares.map((share) => `${share.name} ${size(share.bytes)}`);
  if (error.cardFreeBytes != null) shares.push(`free on the card ${size(error.cardFreeBytes)}`);
  const list = (title, holdings) =>
    holdings.length > 0 && html("div", {}, html("h3", {}, title), lines.holdings(holdings));
  const lists = [list("Held then", error.holdings), list("Free space that each line pins", error.pinnedBy)];
  const noMap = error.isMapOmitted
    ? "This error's map is left out to keep the file small."
    : "No map of a pool was recorded for this error.";
  return [
    html("p", {}, `${request} ${error.where} was refused by ${error.layer} at `, lines.quoted(error.line)),
    note(error.recovered && "The program recovered. ", shares.length > 0 && `At that moment: ${shares.join(", ")}.`),
    lines.foldedStack(error.stack),
    error.map ? segmentMap(error, lines) : note(noMap),
    html("div.pair", {}, lines.arePinsTheCause ? lists.toReversed() : lists),
  ];
}

function errorsSection({ errors, errorCount }, lines) {
  if (errors.length === 0) return null;
  const numbers = errors.map((error) => error.number);
  const picked = numbers.indexOf(state.oneOf("error", numbers));
  const view = html("div", {}, errorView(errors[picked], lines));
  const name = (error) =>
    `Error ${number(error.number)} of ${number(errorCount)}, after ${duration(error.seconds)}${error.map ? ", with a map" : ""}`;
  const show = (index) => {
    state.set({ error: numbers[index] });
    put(view, errorView(errors[index], lines));
  };
  return panel("errors", "Out of memory", errors.length > 1 && picker("Error", errors.map(name), picked, show), view);
}
