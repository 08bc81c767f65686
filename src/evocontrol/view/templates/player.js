// Plays the clips of the element before this script. Text is only ever set as textContent.
{
  const root = document.currentScript.previousElementSibling;
  const clips = JSON.parse(root.querySelector("script").textContent);
  const [button, slider, clock, choice, stage] = ["button", "input", "output", "select", ".stage"].map(
    (selector) => root.querySelector(selector));
  let clip, painters, playing = false, position = 0, before = null;

  const add = (parent, tag, attributes = {}, text = "") => {
    const inPicture = tag === "svg" || parent instanceof SVGElement;
    const node = inPicture ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return parent.appendChild(node);
  };

  const shape = (picture, part) => {
    const node = part.kind === "line"
      ? add(picture, "polyline", { stroke: part.color, "stroke-width": part.width })
      : add(picture, part.kind, { fill: part.color });
    return (frame) => {
      const numbers = part.numbers.map((number) => (Array.isArray(number) ? number[frame] : number));
      if (part.kind === "circle") return ["cx", "cy", "r"].forEach((name, n) => node.setAttribute(name, numbers[n]));
      node.setAttribute("points", numbers.join(" "));
      // An arrow of no length would still show as a dot.
      node.style.opacity = Number(numbers.some((number, n) => Math.abs(number - numbers[n % 2]) > 2));
    };
  };

  const strip = (data) => {
    const row = add(stage, "div", { class: "strip" });
    const label = add(row, "div", { class: "readout" });
    const scale = add(row, "div", { class: "scale" });
    for (const end of [data.high, data.low]) add(scale, "span", {}, end);
    const chart = add(row, "svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none" });
    if (data.setpoint) add(chart, "polyline", { points: data.setpoint, class: "setpoint" });
    add(chart, "polyline", { points: data.line, stroke: data.color, "stroke-width": 1.5 });
    const future = add(chart, "rect", { width: 1000, height: 1000, class: "future" });
    const cursor = add(chart, "polyline", { class: "cursor" });
    return (frame) => {
      const x = clip.shares[frame];
      label.textContent = `${data.name} = ${data.values[frame]} ${data.unit}`;
      future.setAttribute("x", x);
      cursor.setAttribute("points", `${x},0 ${x},1000`);
    };
  };

  const show = (share) => {
    position = share;
    const frame = Math.round(share * slider.max), ended = frame == slider.max && clip.ending;
    slider.value = frame;
    clock.textContent = ended || clip.clock[frame];
    for (const paint of painters) paint(frame);
  };

  const load = () => {
    clip = clips[choice ? choice.selectedIndex : 0];
    stage.replaceChildren();
    painters = [];
    if (clip.picture) {
      const picture = add(stage, "svg", { viewBox: clip.picture.box, class: "picture" });
      painters = clip.picture.parts.map((part) => shape(picture, part));
    }
    painters.push(...clip.strips.map(strip));
    const axis = add(stage, "div", { class: "times" });
    for (const text of [clip.times[0], "time (s)", clip.times[1]]) add(axis, "span", {}, text);
    slider.max = clip.clock.length - 1;
    show(0);
  };

  // It rests on the last frame for a second, then begins again.
  const tick = (now) => {
    if (!playing) return (before = null);
    const next = position + Math.min((now - (before || now)) / 1000, 0.1) / clip.seconds;
    before = now;
    show(next > 1 + 1 / clip.seconds ? 0 : Math.min(next, 1));
    if (position === 1) position = next;
    requestAnimationFrame(tick);
  };

  const play = (wanted) => {
    playing = wanted;
    button.textContent = playing ? "Pause" : "Play";
    if (playing && before === null) {
      before = 0;
      requestAnimationFrame(tick);
    }
  };

  button.addEventListener("click", () => play(!playing));
  slider.addEventListener("input", () => {
    play(false);
    show(slider.value / slider.max);
  });
  choice?.addEventListener("change", load);
  load();
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}
