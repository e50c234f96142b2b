import { get, send, url } from "../lib/api.js";
import { unifiedDiff } from "../lib/diff.js";
import { h, refresh, route } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { button, empty, toast } from "../lib/widgets.js";
import { byline } from "./skill-history.js";
import { skillsHeading } from "./skills.js";

/** @import { Authorship } from "./skill-history.js" */

/** @param {Authorship & { id: string, skill: string, action: string, diff: string }} proposal */
function card(proposal) {
  const { id, skill, action, reason, diff } = proposal;
  /** @param {"accept" | "reject"} verdict */
  const decide = (verdict) => async () => {
    await send("POST", url`api/proposals/${id}/${verdict}`);
    toast(`${capitalised(verdict)}ed the proposal for ${skill}.`);
    refresh();
  };
  return h(
    "section",
    { class: "card stack" },
    h(
      "div",
      {},
      h("h2", {}, `${capitalised(action)} `, action === "create" || skill === "SOUL.md" ? skill : h("a", { href: route("skill", skill) }, skill)),
      byline(proposal),
    ),
    reason && h("p", { class: "plain" }, reason),
    diff && unifiedDiff(diff),
    h("div", { class: "row" }, button("Accept", decide("accept"), { class: "primary" }), button("Reject", decide("reject"))),
  );
}

export async function proposals() {
  const [top, { data }] = await Promise.all([skillsHeading("Proposals"), get("api/proposals")]);
  const none = empty("Nothing waits for you", "The agent asks here before it changes a skill that you wrote or pinned.");
  return [top, data.length > 0 ? data.map(card) : none];
}
