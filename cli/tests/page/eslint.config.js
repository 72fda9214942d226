import js from "@eslint/js";
import globals from "globals";

/** The directories of `assets/scripts`. Each may import only from itself and from earlier ones. */
const LAYERS = ["lib", "data", "components", "views", "panel"];

const layerConfigs = LAYERS.map((layer, index) => {
  const earlierLayers = LAYERS.slice(0, index);
  const pattern = {
    regex: `^\\.\\./(?!(${earlierLayers.join("|")})/)`,
    message: `${layer}/ may import only from itself and from [${earlierLayers.join(", ")}].`,
  };

  return {
    files: [`assets/scripts/${layer}/**`],
    rules: { "no-restricted-imports": ["error", { patterns: [pattern] }] },
  };
});

const htmlParsingProperties = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Strings must not be parsed as HTML. Use createElement from lib/dom.js.",
}));

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": ["error", ...htmlParsingProperties],
    },
  },
  ...layerConfigs,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
