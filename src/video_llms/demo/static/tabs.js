// The row of tabs. Each panel's id is the kind of job that it starts.

import { bringIntoView } from "./elements.js";
import { isActive } from "./job-view.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

export function selectTab(kind) {
  for (const tab of tabs) {
    const isSelected = kindOf(tab) === kind;
    tab.ariaSelected = String(isSelected);
    tab.tabIndex = isSelected ? 0 : -1;
    document.getElementById(kindOf(tab)).hidden = !isSelected;
  }
  // A job may have failed while its tab was hidden.
  const error = document.querySelector(`#${kind} .job:last-child[data-state=failed] .error`);
  if (error) bringIntoView(error);
}

/** A mark on a tab tells of work, or of an error, while another tab is open. */
export function markTabs(jobs) {
  for (const tab of tabs) {
    const own = jobs.filter((job) => job.kind === kindOf(tab));
    if (own.some(isActive)) tab.dataset.mark = "working";
    else if (own.at(-1)?.state === "failed") tab.dataset.mark = "failed";
    else delete tab.dataset.mark;
  }
}

export function setUpTabs() {
  for (const [place, tab] of tabs.entries()) {
    tab.addEventListener("click", () => selectTab(kindOf(tab)));
    tab.addEventListener("keydown", (event) => {
      if (!(event.key in KEY_STEPS)) return;
      const next = tabs.at((place + KEY_STEPS[event.key]) % tabs.length);
      selectTab(kindOf(next));
      next.focus();
    });
  }
  selectTab("ask");
}

function kindOf(tab) {
  return tab.getAttribute("aria-controls");
}
