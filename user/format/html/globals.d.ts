// SPDX-License-Identifier: MIT
// For `make lint`: what the scripts use and TypeScript's library may not describe.
declare const Dygraph: any;
declare var DecompressionStream: any;
interface Uint8ArrayConstructor { fromBase64?(text: string): Uint8Array }
