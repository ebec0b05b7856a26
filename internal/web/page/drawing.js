// Paints the fabric on two canvases. The lower has every cable, and changes only with the view;
// the upper has what is live, so a refresh does not redraw thousands of idle links.

const namedRoom = 44; // the pixels that a vertex needs for its name to be written

const isCutOff = vertex => vertex.links.length > 0 && vertex.links.every(link => tone(link.state) === "bad");
const standsOut = vertex => vertex.programs.length > 0 || Boolean(vertex.fault) || isCutOff(vertex);

class Drawing {
  constructor(fabric) {
    Object.assign(this, {fabric, scale: 1, x: 0, y: 0, tags: new Tags(this)});
  }

  toScreen = ([x, y]) => [x * this.scale + this.x, y * this.scale + this.y];

  // radius is half a vertex's height in pixels.
  radius = vertex => Math.max(vertex.fault ? 6 : standsOut(vertex) ? 4 : isHost(vertex) ? 1 : 1.5, Math.min(isHost(vertex) ? 16 : 14, 0.3 * vertex.room * this.scale));

  halfWidth = vertex => this.radius(vertex) * (isHost(vertex) ? 1 : Math.max(1, Math.min(3, 0.4 * vertex.room * this.scale / this.radius(vertex))));

  begin(canvas) {
    const style = getComputedStyle(canvas), ratio = devicePixelRatio;
    const names = ["paper", "map", "ink", "faint", "idle", "switch", "busy", "good", "warn", "bad", "congested", "slow", "route"];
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

  paintLive(canvas, {selected, hovered, paths}) {
    this.begin(canvas);
    const {fabric, pen, colours} = this;
    for (const thing of [paths.length === 0 && selected, hovered].filter(Boolean)) {
      Object.assign(pen, {strokeStyle: colours.ink, globalAlpha: isLink(thing) ? 0.2 : 0.45, lineWidth: isLink(thing) ? 10 : 1});
      (isLink(thing) ? [thing] : thing.links).forEach(link => this.stroke(link));
    }
    this.paintLinks();
    pen.globalAlpha = 1;
    paths.forEach((path, direction) => this.paintPath(path, direction === 0 ? [] : [5, 4]));
    for (const vertex of [...fabric.vertices.filter(v => !standsOut(v)), ...fabric.vertices.filter(standsOut)]) this.paintVertex(vertex);
    if (selected && !isLink(selected)) this.ring(selected);
    this.tags = new Tags(this);
    this.tags.paint(paths);
  }

  // paintLinks paints what is wrong last, so that it lies on top.
  paintLinks() {
    const {fabric, pen, colours} = this;
    const paint = (links, colour, width, dashes = []) => {
      const crowded = links.length > 200;
      Object.assign(pen, {strokeStyle: colours[colour], globalAlpha: crowded ? 0.4 : 1}).setLineDash(crowded ? [] : dashes);
      for (const link of links) {
        pen.lineWidth = crowded ? 1 : width(link);
        this.stroke(link);
      }
    };
    const byRate = link => Math.max(1.2, Math.min(Math.log10(link.rate) / 2.4, 1.5 + 4 * this.scale));
    paint(fabric.busy, "busy", byRate);
    paint(fabric.slow, "slow", link => Math.max(2, byRate(link)));
    paint(fabric.congested, "congested", link => byRate(link) + 1.5);
    paint(fabric.erring.filter(link => link.isErring && link.state === "ACTIVE"), "bad", link => Math.max(2, byRate(link)));
    paint(fabric.inactive.filter(link => tone(link.state) === "warn"), "warn", () => 2, [2, 3]);
    paint(fabric.inactive.filter(link => tone(link.state) === "bad"), "bad", () => 2, [6, 4]);
    pen.setLineDash([]);
  }

  // paintPath draws beside each link, on the right of the way that the packets go, so that both directions show.
  paintPath({hops}, dashes) {
    const {pen, colours} = this, aside = 6;
    Object.assign(pen, {strokeStyle: colours.route, fillStyle: colours.route, lineWidth: 2});
    for (const {link, side} of hops) {
      const points = (side === 0 ? link.points : link.points.toReversed()).map(this.toScreen);
      points.slice(1).forEach(([toX, toY], i) => {
        const [x, y] = points[i], length = Math.hypot(toX - x, toY - y);
        pen.save();
        pen.translate(x, y);
        pen.rotate(Math.atan2(toY - y, toX - x));
        pen.setLineDash(dashes);
        pen.stroke(new Path2D(`M0,${aside}H${length}`));
        if (length > 30) pen.fill(new Path2D(`M${0.76 * length},${aside}l-10,-4.5v9z`));
        pen.restore();
      });
    }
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
    const half = this.halfWidth(vertex);
    const usual = !isHost(vertex) ? colours.switch : vertex.programs.length > 0 ? colours.good : colours.idle;
    pen.fillStyle = vertex.fault || isCutOff(vertex) ? colours.bad : usual;
    if (r < 4) {
      pen.fillRect(x - half, y - r, 2 * half, 2 * r);
    } else {
      pen.beginPath();
      pen.roundRect(x - half, y - r, 2 * half, 2 * r, r / 3);
      pen.fill();
    }
    this.labelVertex(vertex, x, y);
  }

  labelVertex(vertex, x, y) {
    const {pen, colours} = this, r = this.radius(vertex), room = vertex.room * this.scale, name = printable(vertex.name);
    const hasNameInside = room >= 56 && !isHost(vertex) && !vertex.fault && pen.measureText(name).width < 2 * this.halfWidth(vertex) - 6;
    pen.fillStyle = colours.paper;
    if (hasNameInside) return pen.fillText(name, x, y + 1);
    if (vertex.fault) pen.fillText("✕", x, y + 1);
    else if (r >= 9 && vertex.programs.length > 0) pen.fillText(vertex.programs.length, x, y + 1);
    if (room < namedRoom) return;
    if (isHost(vertex)) this.label(name, x, y + r + 11, room - 4, colours.ink);
    else if (!vertex.fault) this.label(name, x, y - r - 10, room - 4, colours.ink);
  }

  // label keeps the end of a name that is too long, since that is where names differ.
  label(text, x, y, room, colour) {
    const {pen} = this;
    let shown = text;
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
}
