// Makes a double click, or a key that bounces or is held, one press: the second would hit whatever took the button's place.

const doublePressTime = 500; // milliseconds, as most desktops have it
const doublePressDistance = 5; // pixels

function ignoreSecondPresses() {
  let click, key;
  const isSoonAfter = (event, before) => before !== undefined && event.timeStamp - before.timeStamp < doublePressTime;
  const ignore = event => {
    event.preventDefault();
    event.stopPropagation();
  };
  // The second press must not move the focus either.
  document.addEventListener("mousedown", event => {
    if (event.detail > 1 && event.target.closest("button")) ignore(event);
  }, true);
  document.addEventListener("click", event => {
    if (event.detail === 0) return; // a key makes a click with no count
    const isNear = isSoonAfter(event, click) && Math.hypot(event.x - click.x, event.y - click.y) < doublePressDistance;
    if (event.target.closest("button") && (event.detail > 1 || isNear)) return ignore(event);
    click = event;
  }, true);
  document.addEventListener("keydown", event => {
    const isPress = event.key === "Enter" || event.key === " " && event.target.matches("button");
    if (isPress && (event.repeat || isSoonAfter(event, key))) return ignore(event);
    key = isPress ? event : undefined;
  }, true);
}
