import js from "@eslint/js";
import globals from "globals";

const asMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...asMarkup.map((property) => ({ property, message: "Build elements with h()." })),
      ],
    },
  },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
];
