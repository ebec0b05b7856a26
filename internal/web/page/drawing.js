// Paints the fabric on two canvases. The lower has every cable, and changes only with the view;
// the upper has what is live, so a refresh does not redraw thousands of idle links.

const labelledLinks = 12; // more would hide the graph

const isCutOff = vertex => vertex.links.length > 0 && vertex.links.every(link => tone(link.state) === "bad");
const standsOut = vertex => vertex.programs.length > 0 || Boolean(vertex.fault) || isCutOff(vertex);

class Drawing {
  constructor(fabric) {
    Object.assign(this, {fabric, scale: 1, x: 0, y: 0, tags: []});
  }

  toScreen = ([x, y]) => [x * this.scale + this.x, y * this.scale + this.y];

  // radius is half a vertex's height in pixels.
  radius = vertex => Math.max(standsOut(vertex) ? 4 : isHost(vertex) ? 1 : 1.5, Math.min(isHost(vertex) ? 16 : 14, 0.3 * vertex.room * this.scale));

  halfWidth = vertex => this.radius(vertex) * (isHost(vertex) ? 1 : Math.max(1, Math.min(3, 0.4 * vertex.room * this.scale / this.radius(vertex))));

  begin(canvas) {
    const style = getComputedStyle(canvas), ratio = devicePixelRatio;
    const names = ["paper", "map", "ink", "faint", "idle", "switch", "busy", "good", "warn", "bad"];
    this.colours = Object.fromEntries(names.map(name => [name, style.getPropertyValue(`--${name}`)]));
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * ratio, this.height * ratio];
    this.pen = Object.assign(canvas.getContext("2d"), {font: `11.5px ${style.fontFamily}`, textAlign: "center", textBaseline: "middle", lineJoin: "round"});
    this.pen.scale(ratio, ratio);
  }

  paintCables(canvas) {
    this.begin(canvas);
    // The denser the cables, the fainter each.
    const between = (least, value) => Math.max(least, Math.min(1, value));
    const toHost = between(0.08, 2 * this.scale), toSwitch = between(0.11, 16 / Math.sqrt(this.fabric.links.length) - 0.1);
    this.pen.strokeStyle = this.colours.idle;
    for (const link of this.fabric.links) {
      this.pen.globalAlpha = link.ends.some(end => isHost(end.vertex)) ? toHost : toSwitch;
      this.stroke(link);
    }
  }

  paintLive(canvas, selected, hovered) {
    this.begin(canvas);
    const {fabric, pen, colours} = this;
    const crowded = fabric.busy.length + fabric.inactive.length > 200;
    for (const thing of [selected, hovered].filter(Boolean)) {
      Object.assign(pen, {strokeStyle: colours.ink, globalAlpha: isLink(thing) ? 0.2 : 0.45, lineWidth: isLink(thing) ? 10 : 1});
      (isLink(thing) ? [thing] : thing.links).forEach(link => this.stroke(link));
    }
    pen.globalAlpha = crowded ? 0.5 : 1;
    pen.strokeStyle = colours.busy;
    for (const link of fabric.busy) {
      pen.lineWidth = crowded ? 1 : Math.max(1.2, Math.min(Math.log10(link.rate) / 2.4, 1.5 + 4 * this.scale));
      this.stroke(link);
    }
    pen.lineWidth = crowded ? 1 : 2;
    for (const link of fabric.inactive) {
      pen.strokeStyle = colours[tone(link.state)];
      pen.setLineDash(tone(link.state) === "bad" && !crowded ? [6, 4] : []);
      this.stroke(link);
    }
    pen.setLineDash([]);
    pen.globalAlpha = 1;
    for (const vertex of [...fabric.vertices.filter(v => !standsOut(v)), ...fabric.vertices.filter(standsOut)]) this.paintVertex(vertex);
    if (selected && !isLink(selected)) this.ring(selected);
    this.tags = [];
    const pulled = fabric.inactive.filter(link => link.state === "PULLED");
    for (const link of [...pulled.slice(0, labelledLinks), ...fabric.busy.slice(0, labelledLinks)]) this.tag(link);
  }

  stroke(link) {
    const points = link.points.map(this.toScreen);
    if (points.every(([x]) => x < 0) || points.every(([x]) => x > this.width)) return;
    if (points.every(([, y]) => y < 0) || points.every(([, y]) => y > this.height)) return;
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
    this.pen.stroke();
  }

  paintVertex(vertex) {
    const {pen, colours} = this, [x, y] = this.toScreen([vertex.x, vertex.y]), r = this.radius(vertex);
    if (x < -cell || y < -cell || x > this.width + cell || y > this.height + cell) return;
    const room = vertex.room * this.scale, half = this.halfWidth(vertex);
    const usual = !isHost(vertex) ? colours.switch : vertex.programs.length > 0 ? colours.good : colours.idle;
    pen.fillStyle = vertex.fault || isCutOff(vertex) ? colours.bad : usual;
    if (r < 4) {
      pen.fillRect(x - half, y - r, 2 * half, 2 * r);
    } else {
      pen.beginPath();
      pen.roundRect(x - half, y - r, 2 * half, 2 * r, r / 3);
      pen.fill();
    }
    if (r >= 9 && vertex.programs.length > 0) {
      pen.fillStyle = colours.paper;
      pen.fillText(vertex.programs.length, x, y + 1);
    }
    if (room < 56) return;
    const below = (line, text, colour) => this.label(text, x, y + r + 11 + 14 * line, room - 6, colour);
    if (!isHost(vertex) && pen.measureText(printable(vertex.name)).width < 2 * half - 6) {
      pen.fillStyle = colours.paper;
      return pen.fillText(printable(vertex.name), x, y + 1);
    }
    if (!isHost(vertex)) return this.label(vertex.name, x, y - r - 10, room - 6, colours.ink);
    below(0, vertex.name, colours.ink);
    if (vertex.fault) below(1, vertex.fault, colours.bad);
  }

  // label keeps the end of a name that is too long, since that is where names differ.
  label(text, x, y, room, colour) {
    const {pen} = this;
    let shown = text = printable(text);
    for (let cut = 2; cut < text.length && pen.measureText(shown).width > room; cut++) shown = `…${text.slice(cut)}`;
    Object.assign(pen, {fillStyle: colour, strokeStyle: this.colours.map, lineWidth: 3});
    pen.strokeText(shown, x, y);
    pen.fillText(shown, x, y);
  }

  ring(vertex) {
    const {pen} = this, [x, y] = this.toScreen([vertex.x, vertex.y]), r = this.radius(vertex);
    const half = this.halfWidth(vertex);
    Object.assign(pen, {strokeStyle: this.colours.ink, lineWidth: 1.5}).beginPath();
    pen.roundRect(x - half - 3, y - r - 3, 2 * half + 6, 2 * r + 6, r / 3 + 3);
    pen.stroke();
  }

  // tag writes on a link's longest stretch, where no other tag is, with an arrow for the way that its bytes go.
  tag(link) {
    const {pen, colours} = this, points = link.points.map(this.toScreen);
    const stretches = points.slice(1).map(([x, y], i) => ({from: points[i], dx: x - points[i][0], dy: y - points[i][1]}));
    const {from, dx, dy} = stretches.sort((a, b) => Math.hypot(b.dx, b.dy) - Math.hypot(a.dx, a.dy))[0];
    if (Math.hypot(dx, dy) < 70) return;
    const forward = link.rates[0] >= link.rates[1] ? 1 : -1, eighth = Math.round(Math.atan2(forward * dy, forward * dx) / (Math.PI / 4));
    const arrow = Math.min(...link.rates) > link.rate / 10 ? "⇅" : "→↘↓↙←↖↑↗"[(eighth + 8) % 8];
    const [text, colour] = link.state === "PULLED" ? ["pulled", colours.bad] : [`${arrow} ${speed(link.rate)}`, colours.busy];
    const half = pen.measureText(text).width / 2 + 7;
    const place = [0.5, 0.3, 0.7].map(along => ({link, half, x: from[0] + along * dx, y: from[1] + along * dy}))
      .filter(({x}) => x > half && x < this.width - half)
      .find(({x, y}) => this.tags.every(other => Math.abs(x - other.x) > half + other.half + 16 || Math.abs(y - other.y) > 24));
    if (!place) return;
    this.tags.push(place);
    Object.assign(pen, {fillStyle: colours.paper, strokeStyle: colour, lineWidth: 1}).beginPath();
    pen.roundRect(place.x - half, place.y - 10, 2 * half, 20, 10);
    pen.fill();
    pen.stroke();
    pen.fillStyle = colour;
    pen.fillText(text, place.x, place.y + 1);
  }
}
