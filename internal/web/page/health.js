// What can be wrong with a link that is up. Each kind has a symbol and words, so that colour is never the only sign.

const congestedWait = 0.05; // the share of its time that a port waits for credits
const congestedQueue = 16 * 1024; // bytes
const risingTime = 10000; // milliseconds for which errors count as rising

// Packets queue at the bottleneck itself. The ports before it wait for credits.
const isWaiting = link => Math.max(...link.waits) >= congestedWait;
const isBottleneck = link => !isWaiting(link) && link.ends.some((end, side) => !isHost(end.vertex) && link.queues[side] > congestedQueue);
const isCongested = link => link.state === "ACTIVE" && (isWaiting(link) || isBottleneck(link));

function congestionMark(link) {
  const text = isWaiting(link) ? `waits ${percent(Math.max(...link.waits))}` : "bottleneck";
  return isCongested(link) && {symbol: "◆", colour: "congested", text};
}

function errorMark(link) {
  const look = link.isErring ? {symbol: "▲", colour: "bad"} : {symbol: "△", colour: "warn"};
  return link.errorCount > 0 && {...look, text: count(link.errorCount, "error")};
}

const slowMark = ({slow}) => slow && {symbol: "▼", colour: "slow", text: `${slow.rate}, not ${slow.supported ?? slow.peers}`};

// marksOf lists what is wrong with a link, with what is happening now first.
function marksOf(link) {
  const marks = link.isErring ? [errorMark, congestionMark, slowMark] : [congestionMark, slowMark, errorMark];
  return marks.map(mark => mark(link)).filter(Boolean);
}

const markText = mark => `${mark.symbol} ${mark.text}`;
const markPiece = mark => piece(markText(mark), mark.colour);
