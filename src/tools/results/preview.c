/* Previews of files. */
#include "tools/results/preview.h"

#include "tools/results/receipt.h"

void preview_describe(struct span data, size_t head_bytes, struct buf *out)
{
    struct shape shape;
    shape_find(data, &shape);
    cleanup_json json_t *preview = json_pack("{s:I, s:s}", "bytes", (json_int_t)data.length,
                                             "format", shape_extension(&shape));
    if (shape.format == FORMAT_TABLE) {
        json_object_set_new(preview, "delimiter", json_text(&shape.table.delimiter, 1));
        json_object_set_new(preview, "lines_above_header",
                            json_integer((json_int_t)shape.table.skipped_lines));
    }
    receipt_describe(preview, &shape, head_bytes, 0);
    json_append(out, preview);
}

void preview_line(struct span data, struct buf *out)
{
    struct shape shape;
    shape_find(data, &shape);
    receipt_line(out, &shape);
}
