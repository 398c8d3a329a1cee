import { signInWith } from "./token.js";

signInWith(document.querySelector("form"), () => {
  // The part after the "#" may name an event. A wrong token in the query must go.
  history.replaceState(null, "", `./${location.hash}`);
  location.reload();
});
