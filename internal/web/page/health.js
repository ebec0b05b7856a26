// What can be wrong with a link that is up. Each kind has a symbol and words, so that colour is never the only sign.

const congestedWait = 0.05; // the share of its time that a port waits for credits
const congestedQueue = 16 * 1024; // bytes
const risingTime = 10000; // milliseconds for which errors count as rising

const bothSides = [0, 1];

// Packets queue at the bottleneck itself. The ports before it wait for credits. The sides are the ends that send.
const longestWait = (link, sides = bothSides) => Math.max(...sides.map(side => link.waits[side]));
const isBottleneck = (link, sides = bothSides) =>
  sides.some(side => !isHost(link.ends[side].vertex) && link.queues[side] > congestedQueue && link.waits[side] < congestedWait);
const isCongested = (link, sides = bothSides) => link.state === "ACTIVE" && (longestWait(link, sides) >= congestedWait || isBottleneck(link, sides));

function congestionMark(link, sides = bothSides) {
  if (!isCongested(link, sides)) return false;
  const words = isBottleneck(link, sides)
    ? {text: "bottleneck", meaning: "with packets queued, because more come than it can carry."}
    : {text: `waits ${percent(longestWait(link, sides))}`, meaning: "of the time for credits, because of a bottleneck further on."};
  return {symbol: "◆", colour: "congested", ...words};
}

function errorMark(link) {
  const look = link.isErring ? {symbol: "▲", colour: "bad", meaning: "and rising."} : {symbol: "△", colour: "warn", meaning: "so far."};
  return link.errorCount > 0 && {...look, text: count(link.errorCount, "error")};
}

function slowMark({slow}) {
  if (!slow) return false;
  const meaning = slow.supported ? "which both its ends support." : "at which most of its peers run.";
  return {symbol: "▼", colour: "slow", text: `${slow.rate}, not ${slow.supported ?? slow.peers}`, meaning};
}

// marksOf lists what is wrong with a link, with what is happening now first.
function marksOf(link, sides = bothSides) {
  const marks = link.isErring ? [errorMark, congestionMark, slowMark] : [congestionMark, slowMark, errorMark];
  return marks.map(mark => mark(link, sides)).filter(Boolean);
}

const markText = mark => `${mark.symbol} ${mark.text}`;
const markPiece = mark => piece(markText(mark), mark.colour);
