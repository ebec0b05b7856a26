// The words and symbols that are written over the graph.

const labelledLinks = 12; // of each kind: more would hide the graph
const markedLinks = 300; // of each kind, with a symbol alone

// Tags places the tags of one painting, so that none covers another.
class Tags {
  constructor(drawing) {
    Object.assign(this, {drawing, placed: []});
  }

  paint(paths) {
    const {fabric} = this.drawing, first = links => links.slice(0, labelledLinks);
    for (const path of paths.filter(path => path.cause)) this.tagBreak(path);
    for (const vertex of first(fabric.faulty)) this.tagVertex(vertex, `${vertex.name} ${vertex.fault}`);
    const kinds = [fabric.congested, fabric.erring, fabric.slow];
    const pulled = fabric.inactive.filter(link => link.state === "PULLED" && !link.heldBy);
    const route = paths.flatMap(path => path.hops).map(hop => hop.link);
    const busy = fabric.busy.filter(link => route.length === 0 || route.includes(link));
    const tagged = new Set([...new Set([...kinds, pulled, busy].flatMap(first))].filter(link => this.tagLink(link)));
    for (const link of new Set(kinds.flatMap(links => links.slice(0, markedLinks)))) {
      if (!tagged.has(link)) this.markLink(link);
    }
  }

  // at returns the vertex or link whose tag is at a point.
  at(x, y) {
    return this.placed.find(tag => Math.abs(x - tag.x) <= tag.half + 1 && Math.abs(y - tag.y) <= 11)?.thing;
  }

  tagBreak({from, hops}) {
    const last = hops.at(-1), text = "✕ route breaks";
    if (last && last.link.state !== "ACTIVE") this.place(last.link, text, "bad", this.pointsOn(last.link));
    else this.tagVertex(last?.to.vertex ?? from, text);
  }

  // tagVertex writes above a switch, and below all the hosts for a host, so that the tag hides no other node.
  tagVertex(vertex, text) {
    const {drawing} = this, {pen, width, height} = drawing, [x, y] = drawing.toScreen([vertex.x, vertex.y]), r = drawing.radius(vertex);
    if (x < 0 || y < 0 || x > width || y > height) return;
    const lowest = drawing.toScreen([0, drawing.fabric.bottom])[1];
    const [first, step] = isHost(vertex) ? [Math.min(height - 12, lowest + r + 32), 24] : [y - r - 18, -24];
    const half = this.halfWidth(text), inView = Math.max(half + 1, Math.min(width - half - 1, x));
    const point = [first, first + step, y - r - 18].map(row => [inView, row]).find(([, row]) => this.hasRoom(inView, row, half));
    if (!point) return;
    const way = Math.sign(point[1] - y), name = isHost(vertex) && way > 0 && vertex.room * drawing.scale >= namedRoom ? 18 : 0;
    Object.assign(pen, {strokeStyle: drawing.colours.bad, lineWidth: 1, globalCompositeOperation: "destination-over"}); // behind other tags
    pen.stroke(new Path2D(`M${x},${y + way * (r + name)}V${point[1]}`));
    pen.globalCompositeOperation = "source-over";
    this.place(vertex, text, "bad", [point]);
  }

  tagLink(link) {
    const {dx, dy} = this.longestStretch(link), [mark, ...others] = marksOf(link);
    if (Math.hypot(dx, dy) < 50) return false;
    const points = this.pointsOn(link);
    if (link.state === "PULLED") return this.place(link, "pulled", "bad", points);
    if (mark) return this.place(link, [markText(mark), ...others.map(other => other.symbol)].join(" "), mark.colour, points);
    const forward = link.rates[0] >= link.rates[1] ? 1 : -1, eighth = Math.round(Math.atan2(forward * dy, forward * dx) / (Math.PI / 4));
    const arrow = Math.min(...link.rates) > link.rate / 10 ? "⇅" : "→↘↓↙←↖↑↗"[(eighth + 8) % 8];
    return this.place(link, `${arrow} ${speed(link.rate)}`, "busy", points);
  }

  markLink(link) {
    const {drawing} = this, [mark] = marksOf(link);
    const point = this.pointsOn(link).find(([x, y]) => this.isFree(x, y, 0));
    if (point) drawing.label(mark.symbol, ...point, Infinity, drawing.colours[mark.colour]);
  }

  longestStretch(link) {
    const points = link.points.map(this.drawing.toScreen);
    const stretches = points.slice(1).map(([x, y], i) => ({from: points[i], dx: x - points[i][0], dy: y - points[i][1]}));
    return stretches.sort((a, b) => Math.hypot(b.dx, b.dy) - Math.hypot(a.dx, a.dy))[0];
  }

  pointsOn(link) {
    const {from: [x, y], dx, dy} = this.longestStretch(link);
    return [0.5, 0.3, 0.7].map(along => [x + along * dx, y + along * dy]);
  }

  halfWidth = text => this.drawing.pen.measureText(printable(text)).width / 2 + 7;

  isFree = (x, y, half) => this.placed.every(other => Math.abs(x - other.x) > half + other.half + 6 || Math.abs(y - other.y) > (half > 0 ? 22 : 14));

  hasRoom = (x, y, half) => x > half && x < this.drawing.width - half && y > 10 && y < this.drawing.height - 10 && this.isFree(x, y, half);

  // place writes a tag at the first of the points that has room, and reports whether one had.
  place(thing, text, colour, points) {
    const {pen, colours} = this.drawing, half = this.halfWidth(text);
    const point = points.find(([x, y]) => this.hasRoom(x, y, half));
    if (!point) return false;
    const [x, y] = point;
    this.placed.push({thing, x, y, half});
    Object.assign(pen, {fillStyle: colours.paper, strokeStyle: colours[colour], lineWidth: 1}).beginPath();
    pen.roundRect(x - half, y - 10, 2 * half, 20, 10);
    pen.fill();
    pen.stroke();
    pen.fillStyle = colours[colour];
    pen.fillText(printable(text), x, y + 1);
    return true;
  }
}
