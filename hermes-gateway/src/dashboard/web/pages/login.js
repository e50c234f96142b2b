import { logIn } from "../lib/api.js";
import { fill, h, refresh } from "../lib/dom.js";
import { button, explain, notice } from "../lib/widgets.js";

export function login() {
  const password = h("input", { type: "password", name: "password", autocomplete: "current-password", required: true });
  const problem = h("div", { class: "stack" });

  async function submit() {
    if (!password.reportValidity()) return;
    try {
      await logIn(password.value);
      refresh();
    } catch (error) {
      fill(problem, notice(explain(error), "bad"));
      password.select();
    }
  }

  return h(
    "main",
    { class: "login" },
    h("img", { src: "static/icon.svg", alt: "", width: 48, height: 48 }),
    h("h1", {}, "Log in to Hermes"),
    h(
      "form",
      { class: "card stack" },
      h("label", {}, "Password", password),
      problem,
      button("Log in", submit, { type: "submit", class: "primary" }),
    ),
    h("p", { class: "small muted" }, "When ", h("code", {}, "hermes dashboard"), " starts, it says where the password is kept."),
  );
}
