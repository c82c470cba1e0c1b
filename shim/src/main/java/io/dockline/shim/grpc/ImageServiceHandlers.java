package io.dockline.shim.grpc;

import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.shim.grpc.CallDispatcher.Mode;
import io.dockline.shim.image.ImageService;
import io.dockline.shim.stats.StatsService;

/** Binds each RPC of CRI's {@code ImageService} to the service method of the same name. */
public record ImageServiceHandlers(ImageService images, StatsService stats) {
  public void register(MethodRegistry methods) {
    methods.addCached(
        ImageServiceGrpc.getListImagesMethod(),
        request -> images.listImagesIfCached(request.getFilter()),
        request -> images.listImages(request.getFilter()),
        Marshallers::toStream);
    methods.addStreamingList(
        ImageServiceGrpc.getStreamImagesMethod(),
        request -> images.listImages(request.getFilter()));
    methods.addCached(
        ImageServiceGrpc.getImageStatusMethod(),
        images::imageStatusIfCached,
        images::imageStatus,
        ImageServiceGrpc.getImageStatusMethod()::streamResponse);
    methods.addUnary(Mode.CANCELLABLE, ImageServiceGrpc.getPullImageMethod(), images::pullImage);
    methods.addCommand(
        ImageServiceGrpc.getRemoveImageMethod(), request -> images.removeImage(request.getImage()));
    methods.addUnary(
        Mode.BLOCKING, ImageServiceGrpc.getImageFsInfoMethod(), _ -> stats.imageFsInfo());
  }
}
