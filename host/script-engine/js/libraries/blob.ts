export { Blob, blobBytes, File, holdsBytes } from "../web/files/blob.ts";
export { decodeFormData, encodeFormData, FormData } from "../web/files/form-data.ts";
