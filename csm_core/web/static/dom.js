// Makes elements. Children that are strings become text, never markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Its icon is drawn by icons.css. With `.icon` or `.round`, its label is spoken but not shown.
export function button(kind, icon, label, onclick) {
  const bare = /icon|round/.test(kind);
  const naming = bare ? { ariaLabel: label, title: label } : { textContent: label };
  const element = make(`button${kind}`, { type: "button", onclick, ...naming });
  if (icon) element.dataset.icon = icon;
  return element;
}

// `outline` has a digit for each bar. CSS shows the part between --from and --to in colour.
export function waveform(outline) {
  const bars = [...outline]
    .map((peak, x) => `M${x + 0.5} ${9.4 - peak}v${2 * peak + 1.2}`)
    .join("");
  const picture = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${outline.length} 20"
    preserveAspectRatio="none"><path d="${bars}" stroke="black" stroke-width=".55"/></svg>`;
  const element = make("div.wave");
  element.style.maskImage = `url("data:image/svg+xml,${encodeURIComponent(picture)}")`;
  return element;
}

const HUES = [185, 45, 290, 5, 140, 245, 90, 330];

export function coloured(element, speaker) {
  element.style.setProperty(
    "--hue",
    HUES[speaker % HUES.length] + 17 * Math.floor(speaker / HUES.length),
  );
  return element;
}

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

// Redraws a container, and gives the focus back to the control in the same place.
export function redraw(container, children) {
  const controls = () => [
    ...container.querySelectorAll("button, input, select, [contenteditable]"),
  ];
  const focused = controls().indexOf(document.activeElement);
  container.replaceChildren(...children.filter(Boolean));
  if (focused >= 0) (controls()[focused] ?? controls().at(-1))?.focus({ preventScroll: true });
}

export function chooseFile() {
  return new Promise((resolve) => {
    make("input", { type: "file", onchange: (event) => resolve(event.target.files[0]) }).click();
  });
}

export function debounced(work, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}
