// Fits each table and figure to the width that it has: on a screen, on a phone, and on paper.

const NARROW = 600, LETTER = 7.5; // pixels: of a figure whose legend goes above it, and of a letter in an axis's title
const onTouch = matchMedia("(pointer: coarse)").matches;

function wrapped(words, room) {
  const lines = [""];
  const longest = new RegExp(`(?:<br>|&#?\\w+;|.){1,${Math.max(Math.floor(room / LETTER), 8)}}`, "gu"); // a word may need breaking too
  for (const piece of words.split(/(?<=[ _])/).flatMap(word => word.match(longest) ?? [])) {
    if (lines.at(-1) && (lines.at(-1) + piece).trimEnd().length * LETTER > room) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.join("<br>");
}

function draw(place, printing) {
  const figure = JSON.parse(place.nextElementSibling.textContent), layout = figure.layout;
  const width = place.clientWidth, isKey = place.matches(".key"), narrow = width < NARROW;
  const room = layout.yaxis2 || layout.scene ? Math.min(420, 1.05 * width) : printing ? 260 : 0.8 * width; // two plots, or a bowl, need more
  const inside = Math.max(Math.min(place.dataset.height, room), place.dataset.least);
  if (printing) {
    delete figure.frames;
    delete layout.sliders;
    delete layout.updatemenus;
  }
  if (narrow || isKey || printing) {
    layout.legend = {...layout.legend, orientation: "h", x: 0, xanchor: "left", y: 1, yanchor: "bottom", maxheight: 1000};
  }
  if (narrow) {
    for (const slider of layout.sliders ?? []) Object.assign(slider, {pad: {t: 104, b: 4}, currentvalue: {...slider.currentvalue, xanchor: "right"}});
    for (const trace of figure.data) if (trace.type === "contour") trace.showscale = false;
  }
  if (place.previousElementSibling?.matches("figcaption")) layout.margin.t = 6;
  if (isKey) layout.margin = {l: 0, r: 0, t: 0, b: 0};
  if (layout.coloraxis) layout.coloraxis.colorbar = {thickness: 10, outlinewidth: 0, xpad: 4};
  for (const [name, axis] of Object.entries(layout)) {
    if (/^[xy]axis/.test(name) && axis.title?.text) {
      axis.title.text = wrapped(axis.title.text, name[0] === "x" ? width - (layout.yaxis?.ticktext ? 180 : 70) : inside + 40);
    }
    if (axis.ticktext) Object.assign(axis, {autotickangles: [0, 90], ticklabeloverflow: "allow"}); // slanted names get lost
  }
  if (onTouch) layout.dragmode = false; // so that a finger scrolls the page
  const config = {...CONFIG, responsive: false, ...(printing || isKey || onTouch) && {displayModeBar: false}};
  // Legends and long labels take room from the plot, so draw it tall, and then give it just the height it needs.
  const drawn = Plotly.newPlot(place, {...figure, layout: {...layout, width, height: inside + 500}, config});
  const fitHeight = () => {
    const {height, _size: size} = place._fullLayout;
    if (isKey) return void (place.style.height = `${size.t}px`); // all but the legend is hidden
    return Plotly.relayout(place, {height: height - size.h + inside});
  };
  return printing ? fitHeight() : drawn.then(fitHeight); // printing doesn't wait, and needn't: it has no animations
}

function arrange(printing) {
  document.body.classList.toggle("printing", printing);
  for (const table of document.querySelectorAll("table")) {
    table.classList.remove("stacked");
    table.classList.toggle("stacked", table.offsetWidth > table.parentElement.clientWidth + 1);
  }
  const main = document.querySelector("main");
  main.ariaBusy = "true";
  const drawn = [...document.querySelectorAll(".figure, .key")].map(place => draw(place, printing));
  Promise.all(drawn).then(() => main.ariaBusy = "false");
}

addEventListener("click", event => event.target.closest(".figure")?.classList.add("tapped"));

let widthDrawn = innerWidth, waiting;
addEventListener("resize", () => {
  clearTimeout(waiting);
  waiting = setTimeout(() => {
    if (innerWidth === widthDrawn || document.body.matches(".printing")) return; // a phone's bars change only the height
    widthDrawn = innerWidth;
    arrange(false);
  }, 150);
});
addEventListener("beforeprint", () => arrange(true));
addEventListener("afterprint", () => arrange(false));
arrange(false);
